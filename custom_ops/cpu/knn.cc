// The k nearest neighbours, by brute force where a tree does not pay.
//
// A heap would mispredict a branch at nearly every update. Instead, the points are dealt into about
// 2k groups; the k-th smallest of the groups' minima bounds the k-th distance from above, and the
// few points within that bound are ranked by counting.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/knn.cc"
#include "cpu/dispatch.h"
#include "hwy/foreach_target.h"

#include "cpu/kd_tree.h"
#include "cpu/point_table-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tfpoint::cpu::HWY_NAMESPACE {

namespace {

// Ranking by counting is quadratic; above this many keys, sorting wins.
constexpr int kMostRanked = 192;

class Searcher {
 public:
  explicit Searcher(const Knn& job)
      : found_(job.found),
        distances_(RoundUp(job.points.size, PointTable::kBlock)),
        keys_(distances_.size()),
        candidates_(distances_.size() + kLanes) {}

  void Skip(int32_t, int64_t row) { found_.FillWithFirst(row, 0); }

  void Search(const PointTable& table, Point query, int32_t, int64_t row) {
    const int32_t k = std::min(found_.slots, table.size);
    const int32_t count = Shortlist(table, MeasureAndBound(table, query, k));
    if (count <= kMostRanked) {
      WriteByRank(table, count, k, row);
    } else {
      WriteBySorting(table, count, k, row);
    }
    found_.FillWithFirst(row, k);
  }

 private:
  // Fills distances_, and returns a distance that at least k points are within.
  float MeasureAndBound(const PointTable& table, Point query, int32_t k) {
    const DistancesFrom from_query(query, table);
    const int64_t size = table.padded_size;
    const int64_t groups = std::min(RoundUp(int64_t{2} * k, kLanes), size);
    float *distances = distances_.data(), *minima = keys_.data();
    for (int64_t group = 0; group < groups; group += kLanes) {
      Floats least = hn::Set(kFloats, INFINITY);
      for (int64_t i = group; i < size; i += groups) {
        const Floats distance = from_query.To(i);
        hn::Store(distance, kFloats, distances + i);
        least = hn::Min(least, distance);
      }
      hn::Store(least, kFloats, minima + group);
    }
    if (groups > kMostRanked) {
      std::nth_element(minima, minima + k - 1, minima + groups);
      return minima[k - 1];
    }
    Rank(minima, groups, ranks_);
    Floats bound = hn::Zero(kFloats);
    for (int64_t i = 0; i < groups; i += kLanes) {
      const auto among_first = hn::Lt(hn::Load(kInts, ranks_ + i), hn::Set(kInts, k));
      const Floats minimum = hn::Load(kFloats, minima + i);
      bound = hn::Max(bound, hn::IfThenElseZero(hn::RebindMask(kFloats, among_first), minimum));
    }
    return hn::ReduceMax(kFloats, bound);
  }

  int32_t Shortlist(const PointTable& table, float bound) {
    const float* distances = distances_.data();
    int32_t* candidates = candidates_.data();
    int32_t count = 0;
    for (int32_t i = 0, size = table.padded_size; i < size; i += kLanes) {
      const auto within = hn::Le(hn::Load(kFloats, distances + i), hn::Set(kFloats, bound));
      count += AppendPositions(within, i, candidates + count);
    }
    return count;
  }

  void WriteByRank(const PointTable& table, int32_t count, int32_t k, int64_t row) {
    for (int32_t i = 0; i < count; ++i) keys_[i] = distances_[candidates_[i]];
    Rank(keys_.data(), count, ranks_);
    // Equal keys share a rank. They take the places from it onwards, in index order.
    uint8_t placed[kMostRanked] = {}, order[kMostRanked];
    for (int32_t i = 0; i < count; ++i) order[ranks_[i] + placed[ranks_[i]]++] = i;
    for (int32_t slot = 0; slot < k; ++slot) {
      found_.Set(row, slot, table.ids[candidates_[order[slot]]], keys_[order[slot]]);
    }
  }

  void WriteBySorting(const PointTable& table, int32_t count, int32_t k, int64_t row) {
    const float* distances = distances_.data();
    int32_t* first = candidates_.data();
    std::partial_sort(first, first + k, first + count, [=](int32_t a, int32_t b) {
      return distances[a] < distances[b] || (distances[a] == distances[b] && a < b);
    });
    for (int32_t slot = 0; slot < k; ++slot) {
      found_.Set(row, slot, table.ids[first[slot]], distances[first[slot]]);
    }
  }

  const Neighbors found_;
  Buffer<float> distances_, keys_;
  Buffer<int32_t> candidates_;
  HWY_ALIGN int32_t ranks_[kMostRanked];
};

}  // namespace

void Compute(const Knn& job, const Threads& threads) {
  const TreeSearch search{job.points, job.queries, TreeSearch::Order::kDistance,
                          false,      {},          job.found};
  if (search.Pays()) return Run(search, threads);
  ForEachQuery<Searcher>(job, job.queries, threads);
}

}  // namespace tfpoint::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
TFPOINT_DISPATCH(Knn)
#endif
