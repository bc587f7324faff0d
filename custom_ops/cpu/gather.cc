// Sums of gathered rows, under grouping and interpolation.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/gather.cc"
#include "cpu/dispatch.h"
#include "hwy/foreach_target.h"

#include "cpu/simd-inl.h"
#include "hwy/cache_control.h"

HWY_BEFORE_NAMESPACE();
namespace tfpoint::cpu::HWY_NAMESPACE {

namespace {

HWY_INLINE void AddScaledRow(const float* source, float weight, int64_t count, float* target) {
  ForEachVector(count, [=](auto d, int64_t i) HWY_ATTR {
    AddTo(hn::Mul(hn::Set(d, weight), hn::LoadU(d, source + i)), d, target + i);
  });
}

// Calls visit(offset in the table, weight) for each term of a result row.
template <class Visit>
HWY_INLINE void ForEachTerm(const GatherPlan& plan, int64_t cloud, int64_t row,
                            const Visit& visit) {
  for (int64_t term = 0; term < plan.terms; ++term) {
    const int64_t at = (cloud * plan.rows + row) * plan.terms + term;
    const float weight = plan.Weight(at);
    if (weight != 0) visit(plan.Offset(cloud, plan.indices[at], term), weight);
  }
}

void GatherRows(const Gather job, int64_t cloud, Span rows) {
  const int64_t channels = job.plan.channels;
  const bool copies = job.plan.terms == 1 && !job.plan.weights;
  // A large cloud's table is not in cache, and its rows are read in no order.
  constexpr int64_t kCachedFloats = 1 << 18, kRowsAhead = 16;
  const bool prefetches = job.plan.Offset(1, 0, 0) > kCachedFloats;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    if (prefetches && row + kRowsAhead < rows.end) {
      ForEachTerm(job.plan, cloud, row + kRowsAhead,
                  [&](int64_t offset, float) HWY_ATTR { hwy::Prefetch(job.table + offset); });
    }
    float* target = job.result + (cloud * job.plan.rows + row) * channels;
    if (!copies && channels <= kLanes) {  // The sum fits a register.
      const Part<false> part{size_t(channels)};
      Floats sum = hn::Zero(kFloats);
      ForEachTerm(job.plan, cloud, row, [&](int64_t offset, float weight) HWY_ATTR {
        sum = hn::Add(sum, hn::Mul(hn::Set(kFloats, weight), part.Load(job.table + offset)));
      });
      part.Store(sum, target);
      continue;
    }
    if (!copies) std::fill_n(target, channels, 0.0f);
    ForEachTerm(job.plan, cloud, row, [&](int64_t offset, float weight) HWY_ATTR {
      if (copies) return CopyRow(job.table + offset, channels, target);
      AddScaledRow(job.table + offset, weight, channels, target);
    });
  }
}

void ScatterCloud(const GatherGrad job, int64_t cloud) {
  const GatherPlan& plan = job.plan;
  std::fill(job.table_grad + plan.Offset(cloud, 0, 0),
            job.table_grad + plan.Offset(cloud + 1, 0, 0), 0.0f);
  for (int64_t row = 0; row < plan.rows; ++row) {
    const float* source = job.result_grad + (cloud * plan.rows + row) * plan.channels;
    ForEachTerm(plan, cloud, row, [&](int64_t offset, float weight) HWY_ATTR {
      AddScaledRow(source, weight, plan.channels, job.table_grad + offset);
    });
  }
}

}  // namespace

void Compute(const Gather& job, const Threads& threads) {
  const Blocks blocks{job.plan.rows, 2048};
  threads.ForEach(job.plan.batch * blocks.count(), [&](int64_t task) {
    GatherRows(job, task / blocks.count(), blocks[task % blocks.count()]);
  });
}

// One thread owns each cloud, so sums are taken in a fixed order.
void Compute(const GatherGrad& job, const Threads& threads) {
  threads.ForEach(job.plan.batch, [&](int64_t cloud) { ScatterCloud(job, cloud); });
}

}  // namespace tfpoint::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
TFPOINT_DISPATCH(Gather)
TFPOINT_DISPATCH(GatherGrad)
#endif
