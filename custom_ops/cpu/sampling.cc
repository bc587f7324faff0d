// Farthest point sampling, by brute force where a tree does not pay.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/sampling.cc"
#include "cpu/dispatch.h"
#include "hwy/foreach_target.h"

#include "cpu/kd_tree.h"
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

class Sampler {
 public:
  void Start(const FarthestPointSample& job, int64_t cloud) {
    table_.Load(job.points, cloud);
    gaps_.assign(table_.padded_size, kTaken);
    std::fill_n(gaps_.begin(), table_.size, INFINITY);
    indices_ = job.indices + cloud * job.num_samples;
    const int32_t *ids = table_.ids.data(), start = job.starts ? job.starts[cloud] : 0;
    position_ = std::lower_bound(ids, ids + table_.size, start) - ids;
    if (position_ == table_.size) position_ = 0;
  }

  void Take(int32_t sample) {
    if (sample >= table_.size) {
      indices_[sample] = table_.size == 0 ? 0 : indices_[sample - table_.size];
      return;
    }
    if (sample > 0) position_ = NextFarthest(table_, position_, gaps_.data());
    indices_[sample] = table_.ids[position_];
  }

 private:
  PointTable table_;
  Buffer<float> gaps_;
  int32_t* indices_;
  int32_t position_;
};

}  // namespace

void Compute(const FarthestPointSample& job, const Threads& threads) {
  if (TreeSample{job}.Pays()) return Run(TreeSample{job}, threads);
  // Each step ends in a long chain of dependent instructions. Two small clouds, taken in turns,
  // fill each other's waits and still fit in the first-level cache.
  const bool in_pairs = job.points.batch >= 2 * threads.count() && job.points.size <= 1024;
  const Blocks groups{job.points.batch, in_pairs ? 2 : 1};
  threads.Share(groups.count(), [&](Tasks& tasks) HWY_ATTR {
    Sampler samplers[2];
    for (int64_t task; tasks.Next(task);) {
      const Span clouds = groups[task];
      for (int64_t i = 0; i < clouds.size(); ++i) samplers[i].Start(job, clouds.begin + i);
      for (int32_t sample = 0; sample < job.num_samples; ++sample) {
        for (int64_t i = 0; i < clouds.size(); ++i) samplers[i].Take(sample);
      }
    }
  });
}

}  // namespace tfpoint::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
TFPOINT_DISPATCH(FarthestPointSample)
#endif
