// Batch normalisation and ReLU, in as few passes over memory as they allow.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/normalization.cc"
#include "cpu/dispatch.h"
#include "hwy/foreach_target.h"

#include "cpu/statistics-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tfpoint::cpu::HWY_NAMESPACE {

namespace {

Blocks RowBlocks(Matrix x) { return {x.rows, 256}; }

// Calls body(tag, channel, element) over a block of rows.
template <class Body>
HWY_INLINE void ForEachElement(Span rows, int64_t channels, const Body body) {
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    ForEachVector(channels, [&](auto d, int64_t c) HWY_ATTR { body(d, c, row * channels + c); });
  }
}

}  // namespace

void Compute(const Moments& job, const Threads& threads) {
  const Matrix x = job.x;
  const Blocks blocks = RowBlocks(x);
  ChannelSums sums(blocks.count(), x.channels);
  threads.ForEach(blocks.count(), [&](int64_t task) HWY_ATTR {
    float *sum = sums.first(task), *sum_of_squares = sums.second(task);
    ForEachElement(blocks[task], x.channels, [=](auto d, int64_t c, int64_t i) HWY_ATTR {
      const auto offset = hn::Sub(hn::LoadU(d, x.data + i), hn::LoadU(d, x.data + c));
      AddTo(offset, d, sum + c);
      AddTo(hn::Mul(offset, offset), d, sum_of_squares + c);
    });
  });
  sums.WriteMoments(x.data, x.rows, x.channels, job.moments);
}

void Compute(const MomentsGrad& job, const Threads& threads) {
  const Blocks blocks = RowBlocks(job.x);
  const float per_row = 1.0f / job.x.rows;
  threads.ForEach(blocks.count(), [&](int64_t task) HWY_ATTR {
    ForEachElement(blocks[task], job.x.channels, [=](auto d, int64_t c, int64_t i) HWY_ATTR {
      const auto g = BackThroughMoments(job.upstream, per_row, d, c, hn::LoadU(d, job.x.data + i));
      hn::StoreU(hn::Add(g, hn::LoadU(d, job.direct_grad + i)), d, job.x_grad + i);
    });
  });
}

void Compute(const ScaleShiftRelu& job, const Threads& threads) {
  const Blocks blocks = RowBlocks(job.x);
  threads.ForEach(blocks.count(), [&](int64_t task) HWY_ATTR {
    ForEachElement(blocks[task], job.x.channels, [=](auto d, int64_t c, int64_t i) HWY_ATTR {
      const auto y = Relu(ApplyAffine(job.affine, d, c, hn::LoadU(d, job.x.data + i)));
      hn::StoreU(job.addend ? hn::Add(y, hn::LoadU(d, job.addend + i)) : y, d, job.y + i);
    });
  });
}

void Compute(const ScaleShiftReluGrad& job, const Threads& threads) {
  const Blocks blocks = RowBlocks(job.x);
  ChannelSums sums(blocks.count(), job.x.channels);
  threads.ForEach(blocks.count(), [&](int64_t task) HWY_ATTR {
    float *shift_sums = sums.first(task), *scale_sums = sums.second(task);
    ForEachElement(blocks[task], job.x.channels, [=](auto d, int64_t c, int64_t i) HWY_ATTR {
      const auto x = hn::LoadU(d, job.x.data + i), y_grad = hn::LoadU(d, job.y_grad + i);
      hn::StoreU(BackThroughRelu(job.affine, d, c, x, y_grad, shift_sums, scale_sums), d,
                 job.x_grad + i);
    });
  });
  sums.WriteAffineGrad(job.x.channels, job.affine_grad);
}

}  // namespace tfpoint::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
TFPOINT_DISPATCH(Moments)
TFPOINT_DISPATCH(MomentsGrad)
TFPOINT_DISPATCH(ScaleShiftRelu)
TFPOINT_DISPATCH(ScaleShiftReluGrad)
#endif
