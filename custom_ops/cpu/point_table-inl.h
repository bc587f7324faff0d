// One cloud laid out for brute-force search, and the loop that shares its queries among threads.
#if defined(TFPOINT_CPU_POINT_TABLE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TFPOINT_CPU_POINT_TABLE_INL_H_
#undef TFPOINT_CPU_POINT_TABLE_INL_H_
#else
#define TFPOINT_CPU_POINT_TABLE_INL_H_
#endif

#include <cmath>

#include "cpu/column.h"
#include "cpu/simd-inl.h"
#include "cpu/threads.h"

HWY_BEFORE_NAMESPACE();
namespace tfpoint::cpu::HWY_NAMESPACE {

// The real points of a cloud, in index order, one array an axis. A "position" counts these points;
// `ids` turns it back into an index. The arrays end in infinitely distant points, up to a multiple
// of kBlock, so that no loop needs a remainder.
struct PointTable {
  static constexpr int kBlock = 4 * kLanes;

  Column<float> x, y, z;
  Column<int32_t> ids;
  int32_t size = 0, padded_size = 0;

  void Load(const Clouds& clouds, int64_t cloud) {
    const int32_t length = clouds.Length(cloud);
    for (auto* axis : {&x, &y, &z}) axis->resize(RoundUp(length, kBlock));
    ids.resize(x.size());
    int32_t count = LoadFinitePrefix(clouds.xyz + cloud * clouds.size * 3, length);
    for (int32_t i = count; i < length; ++i) {
      const Point p = clouds.At(cloud, i);
      if (!IsFinite(p)) continue;
      x[count] = p.x, y[count] = p.y, z[count] = p.z;
      ids[count++] = i;
    }
    size = count;
    padded_size = RoundUp(size, kBlock);
    for (auto* axis : {&x, &y, &z}) std::fill(axis->begin() + size, axis->end(), INFINITY);
  }

  Point At(int32_t position) const { return {x[position], y[position], z[position]}; }

 private:
  // Loads whole vectors up to the first that holds padding, which in most clouds is all of them.
  int32_t LoadFinitePrefix(const float* xyz, int32_t length) {
    int32_t i = 0;
    for (; i + kLanes <= length; i += kLanes) {
      Floats xs, ys, zs;
      hn::LoadInterleaved3(kFloats, xyz + int64_t{3} * i, xs, ys, zs);
      const auto finite = hn::And(hn::And(hn::IsFinite(xs), hn::IsFinite(ys)), hn::IsFinite(zs));
      if (!hn::AllTrue(kFloats, finite)) break;
      hn::Store(xs, kFloats, &x[i]);
      hn::Store(ys, kFloats, &y[i]);
      hn::Store(zs, kFloats, &z[i]);
      hn::Store(hn::Iota(kInts, i), kInts, &ids[i]);
    }
    return i;
  }
};

// SquaredDistance, from offsets.
HWY_INLINE Floats SquaredLength(Floats dx, Floats dy, Floats dz) {
  return hn::Add(hn::Add(hn::Mul(dx, dx), hn::Mul(dy, dy)), hn::Mul(dz, dz));
}

// The offset from `at` to the nearest place in [low, high].
HWY_INLINE Floats OffsetTo(Floats low, Floats high, Floats at) {
  return hn::Sub(hn::Max(low, hn::Min(high, at)), at);
}

// Distances from one point to a table's points. Holds plain pointers, which stay in registers.
class DistancesFrom {
 public:
  DistancesFrom(Point from, const float* x, const float* y, const float* z)
      : from_(from), x_(x), y_(y), z_(z) {}
  DistancesFrom(Point from, const PointTable& table)
      : DistancesFrom(from, table.x.data(), table.y.data(), table.z.data()) {}

  // SquaredDistance, to a vector of points.
  HWY_INLINE Floats To(int64_t position) const {
    const Floats dx = hn::Sub(hn::Set(kFloats, from_.x), hn::Load(kFloats, x_ + position));
    const Floats dy = hn::Sub(hn::Set(kFloats, from_.y), hn::Load(kFloats, y_ + position));
    const Floats dz = hn::Sub(hn::Set(kFloats, from_.z), hn::Load(kFloats, z_ + position));
    return SquaredLength(dx, dy, dz);
  }

 private:
  const Point from_;
  const float *const x_, *const y_, *const z_;
};

// ranks[i] = how many keys are below keys[i]. Both arrays must reach to a whole vector.
HWY_INLINE void Rank(const float* keys, int count, int32_t* ranks) {
  const Ints one = hn::Set(kInts, 1);
  for (int i = 0; i < count; i += kLanes) {
    const Floats these = hn::Load(kFloats, keys + i);
    Ints rank = hn::Zero(kInts);
    for (int j = 0; j < count; ++j) {
      const auto below = hn::RebindMask(kInts, hn::Lt(hn::Set(kFloats, keys[j]), these));
      rank = hn::MaskedAddOr(rank, below, rank, one);
    }
    hn::Store(rank, kInts, ranks + i);
  }
}

// Writes the chosen lanes, and returns how many. It may write a whole vector.
template <class V, class D = hn::DFromV<V>>
HWY_INLINE int Append(V values, hn::Mask<D> chosen, hn::TFromD<D>* target) {
  hn::StoreU(hn::Compress(values, chosen), D(), target);
  return hn::CountTrue(D(), chosen);
}

// The same for first + lane.
HWY_INLINE int AppendPositions(hn::Mask<FloatTag> chosen, int32_t first, int32_t* positions) {
  const Ints all = hn::Add(hn::Iota(kInts, 0), hn::Set(kInts, first));
  return Append(all, hn::RebindMask(kInts, chosen), positions);
}

// Calls visit(position) for the points with d² < r², in index order, until done() says so.
// done() is asked only now and then, so a few more points may be visited.
template <class Visit, class Done>
HWY_INLINE void ScanBall(const PointTable& table, Point center, float squared_radius,
                         const Visit& visit, const Done& done) {
  const DistancesFrom distances(center, table);
  const Floats limit = hn::Set(kFloats, squared_radius);
  const Blocks stretches{table.padded_size, 256};
  int32_t hits[256 + kLanes];
  for (int64_t s = 0; s < stretches.count() && !done(); ++s) {
    const Span stretch = stretches[s];
    int count = 0;
    for (int64_t i = stretch.begin; i < stretch.end; i += kLanes) {
      count += AppendPositions(hn::Lt(distances.To(i), limit), i, hits + count);
    }
    for (int hit = 0; hit < count; ++hit) visit(hits[hit]);
  }
}

// Gives each thread a `Searcher(job)`, and calls its Search(table, query, index, row) for every
// real query and its Skip(index, row) for padding.
template <class Searcher, class Job>
void ForEachQuery(const Job& job, const Clouds& queries, const Threads& threads) {
  const Blocks blocks{queries.size, 256};
  threads.Share(queries.batch * blocks.count(), [&](Tasks& tasks) HWY_ATTR {
    Searcher searcher{job};
    PointTable table;
    for (int64_t task, loaded = -1; tasks.Next(task);) {
      const int64_t cloud = task / blocks.count();
      if (cloud != loaded) table.Load(job.points, loaded = cloud);
      const Span block = blocks[task % blocks.count()];
      for (int32_t index = block.begin; index < block.end; ++index) {
        const int64_t row = cloud * queries.size + index;
        if (table.size > 0 && queries.IsReal(cloud, index)) {
          searcher.Search(table, queries.At(cloud, index), index, row);
        } else {
          searcher.Skip(index, row);
        }
      }
    }
  });
}

}  // namespace tfpoint::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
