// The batch statistics of OEConv's first step, taken without storing its result.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/octant_moments.cc"
#include "cpu/dispatch.h"
#include "hwy/foreach_target.h"

#include "cpu/octant_rows-inl.h"
#include "cpu/statistics-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tfpoint::cpu::HWY_NAMESPACE {

namespace {

// Calls visit(octant, copies) for each of a point's different rows.
template <class Visit>
HWY_INLINE void ForEachDistinctRow(const CloudRows& rows, int32_t point, const Visit& visit) {
  const unsigned empty = rows.EmptyOctants(point);
  const int copies = hwy::PopCount(empty);
  const unsigned distinct = (~empty & 0xFF) | unsigned{copies > 0} << kOwnRow;
  for (unsigned left = distinct; left != 0; left &= left - 1) {
    const int octant = hwy::Num0BitsBelowLS1Bit_Nonzero32(left);
    visit(octant, octant == kOwnRow ? static_cast<float>(copies) : 1.0f);
  }
}

void SumRows(const CloudRows rows, Span points, const float* pivot, float* sum,
             float* sum_of_squares) {
  for (int32_t point = points.begin; point < points.end; ++point) {
    ForEachDistinctRow(rows, point, [&](int octant, float copies) HWY_ATTR {
      rows.Read(point, octant, [=](auto d, int64_t c, auto x) HWY_ATTR {
        const auto offset = hn::Sub(x, hn::LoadU(d, pivot + c));
        const auto weighted = hn::Mul(offset, hn::Set(d, copies));
        AddTo(weighted, d, sum + c);
        AddTo(hn::Mul(weighted, offset), d, sum_of_squares + c);
      });
    });
  }
}

HWY_INLINE void StoreRow(const CloudRows& rows, int32_t point, int octant, float* target) {
  rows.Read(point, octant,
            [=](auto d, int64_t c, auto x) HWY_ATTR { hn::StoreU(x, d, target + c); });
}

void AddCloudGradient(const OctantMomentsGrad job, int64_t cloud) {
  const CloudRows rows(job.rows, cloud, {0, job.rows.channels});
  const float per_row = 1.0f / (job.rows.batch * job.rows.points * kOctants);
  Buffer<float> buffer(job.rows.channels);
  float* row = buffer.data();
  for (int32_t point = 0; point < job.rows.points; ++point) {
    ForEachDistinctRow(rows, point, [&](int octant, float copies) HWY_ATTR {
      StoreRow(rows, point, octant, row);
      rows.AddGradient(point, octant, job.rows_grad, [=](auto d, int64_t c) HWY_ATTR {
        return BackThroughMoments(job.upstream, copies * per_row, d, c, hn::LoadU(d, row + c));
      });
    });
  }
}

}  // namespace

void Compute(const OctantMoments& job, const Threads& threads) {
  const OctantRows& rows = job.rows;
  const Span channels{0, rows.channels};
  Buffer<float> pivot(rows.channels);
  if (rows.batch > 0) StoreRow(CloudRows(rows, 0, channels), 0, kOwnRow, pivot.data());
  // A thread takes a long stretch of one cloud, whose table then stays in its cache.
  const Blocks stretches{rows.points, 1024};
  ChannelSums sums(rows.batch * stretches.count(), rows.channels);
  threads.ForEach(rows.batch * stretches.count(), [&](int64_t task) {
    SumRows(CloudRows(rows, task / stretches.count(), channels),
            stretches[task % stretches.count()], pivot.data(), sums.first(task), sums.second(task));
  });
  sums.WriteMoments(pivot.data(), rows.batch * rows.points * kOctants, rows.channels, job.moments);
}

void Compute(const OctantMomentsGrad& job, const Threads& threads) {
  threads.ForEach(job.rows.batch, [&](int64_t cloud) { AddCloudGradient(job, cloud); });
}

}  // namespace tfpoint::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
TFPOINT_DISPATCH(OctantMoments)
TFPOINT_DISPATCH(OctantMomentsGrad)
#endif
