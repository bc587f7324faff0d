// Farthest point sampling.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/sampling.cc"
#include "cpu/dispatch.h"
#include "hwy/foreach_target.h"

#include "cpu/point_table-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tfpoint::cpu::HWY_NAMESPACE {

namespace {

// Below every distance, so a point is never taken twice, even where points coincide.
constexpr float kTaken = -1;

// Lowers each point's gap to the sample by the point just taken; returns the widest gap's position.
int32_t NextFarthest(const PointTable& table, int32_t taken, float* gaps) {
  const DistancesFrom distances(table.At(taken), table);
  const int32_t padded_size = table.padded_size;
  gaps[taken] = kTaken;
  // Only the best block is tracked, which keeps the loop at one comparison for four vectors.
  Floats widest = hn::Set(kFloats, kTaken);
  Ints widest_block = hn::Zero(kInts);
  for (int32_t block = 0; block < padded_size; block += PointTable::kBlock) {
    Floats gap[4];
    for (int v = 0; v < 4; ++v) {
      const int64_t i = block + v * kLanes;
      gap[v] = hn::Min(distances.To(i), hn::Load(kFloats, gaps + i));
      hn::Store(gap[v], kFloats, gaps + i);
    }
    const Floats here = hn::Max(hn::Max(gap[0], gap[1]), hn::Max(gap[2], gap[3]));
    const auto wider = hn::RebindMask(kInts, hn::Gt(here, widest));
    widest_block = hn::IfThenElse(wider, hn::Set(kInts, block), widest_block);
    widest = hn::Max(widest, here);
  }
  const Floats best = hn::MaxOfLanes(kFloats, widest);
  const Ints none = hn::Set(kInts, INT32_MAX);
  const auto holds_best = hn::RebindMask(kInts, hn::Eq(widest, best));
  const int32_t block = hn::ReduceMin(kInts, hn::IfThenElse(holds_best, widest_block, none));
  uint64_t matches = 0;
  for (int v = 0; v < 4; ++v) {
    const auto is_best = hn::Eq(hn::Load(kFloats, gaps + block + v * kLanes), best);
    matches |= hn::BitsFromMask(kFloats, is_best) << (v * kLanes);
  }
  return block + hwy::Num0BitsBelowLS1Bit_Nonzero64(matches);
}

void Sample(const PointTable& table, int32_t start, int32_t num_samples, Buffer<float>& gaps,
            int32_t* indices) {
  if (table.size == 0) return std::fill(indices, indices + num_samples, 0);
  gaps.assign(table.padded_size, kTaken);
  std::fill_n(gaps.begin(), table.size, INFINITY);
  const int32_t* ids = table.ids.data();
  int32_t position = (std::lower_bound(ids, ids + table.size, start) - ids) % table.size;
  const int32_t distinct = std::min(num_samples, table.size);
  for (int32_t s = 0; s < distinct; ++s) {
    if (s > 0) position = NextFarthest(table, position, gaps.data());
    indices[s] = ids[position];
  }
  for (int32_t s = distinct; s < num_samples; ++s) indices[s] = indices[s - distinct];
}

}  // namespace

void Compute(const FarthestPointSample& job, const Threads& threads) {
  threads.Share(job.points.batch, [&](Tasks& tasks) HWY_ATTR {
    PointTable table;
    Buffer<float> gaps;
    for (int64_t cloud; tasks.Next(cloud);) {
      table.Load(job.points, cloud);
      Sample(table, job.starts ? job.starts[cloud] : 0, job.num_samples, gaps,
             job.indices + cloud * job.num_samples);
    }
  });
}

}  // namespace tfpoint::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
TFPOINT_DISPATCH(FarthestPointSample)
#endif
