// Sums over rows, for batch normalisation and its gradient.
#if defined(TFPOINT_CPU_STATISTICS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TFPOINT_CPU_STATISTICS_INL_H_
#undef TFPOINT_CPU_STATISTICS_INL_H_
#else
#define TFPOINT_CPU_STATISTICS_INL_H_
#endif

#include "cpu/simd-inl.h"
#include "cpu/threads.h"

HWY_BEFORE_NAMESPACE();
namespace tfpoint::cpu::HWY_NAMESPACE {

// Two sums a channel. Each task adds to float32 sums of its own; they are totalled in float64 and
// in task order, so the result is accurate and does not depend on which thread ran what.
class ChannelSums {
 public:
  ChannelSums(int64_t tasks, int64_t channels)
      : tasks_(tasks), stride_(RoundUp(channels, 16)), sums_(2 * tasks * stride_) {}

  float* first(int64_t task) { return sums_.data() + 2 * task * stride_; }
  float* second(int64_t task) { return first(task) + stride_; }

  // The sums are those of x - pivot and of its square, where the pivot is any one row. Squares of
  // x itself would lose the variance of a channel whose mean is large.
  void WriteMoments(const float* pivot, int64_t rows, int64_t channels, MomentsOutput out) const {
    const Buffer<double> totals = Totals();
    for (int64_t c = 0; c < channels; ++c) {
      if (rows == 0) {
        out.mean[c] = out.variance[c] = 0;
        continue;
      }
      const double offset = totals[c] / rows;
      out.mean[c] = pivot[c] + offset;
      out.variance[c] = std::max(totals[stride_ + c] / rows - offset * offset, 0.0);
    }
  }

  // The sums are those of g and of g * x, where g is the gradient of x * scale + shift.
  void WriteAffineGrad(int64_t channels, AffineGrad out) const {
    const Buffer<double> totals = Totals();
    std::copy_n(totals.begin(), channels, out.shift);
    std::copy_n(totals.begin() + stride_, channels, out.scale);
  }

 private:
  Buffer<double> Totals() const {
    Buffer<double> totals(2 * stride_);
    for (int64_t task = 0; task < tasks_; ++task) {
      for (int64_t i = 0; i < 2 * stride_; ++i) totals[i] += sums_[2 * task * stride_ + i];
    }
    return totals;
  }

  const int64_t tasks_, stride_;
  Buffer<float> sums_;
};

template <class D>
HWY_INLINE auto ApplyAffine(Affine affine, D d, int64_t c, hn::Vec<D> x) {
  return hn::MulAdd(x, hn::LoadU(d, affine.scale + c), hn::LoadU(d, affine.shift + c));
}

// Takes the gradient of relu(x * scale + shift) back to x, and adds to the sums for the affine map.
template <class D>
HWY_INLINE auto BackThroughRelu(Affine affine, D d, int64_t c, hn::Vec<D> x, hn::Vec<D> y_grad,
                                float* shift_sums, float* scale_sums) {
  const auto g = hn::IfThenElseZero(hn::Gt(ApplyAffine(affine, d, c, x), hn::Zero(d)), y_grad);
  AddTo(g, d, shift_sums + c);
  AddTo(hn::Mul(g, x), d, scale_sums + c);
  return hn::Mul(g, hn::LoadU(d, affine.scale + c));
}

// The gradient that reaches one of `rows` rows through their mean and variance.
template <class D>
HWY_INLINE auto BackThroughMoments(MomentsUpstream upstream, float per_row, D d, int64_t c,
                                   hn::Vec<D> x) {
  const auto deviation = hn::Sub(x, hn::LoadU(d, upstream.mean + c));
  const auto total =
      hn::MulAdd(hn::Add(deviation, deviation), hn::LoadU(d, upstream.variance_grad + c),
                 hn::LoadU(d, upstream.mean_grad + c));
  return hn::Mul(total, hn::Set(d, per_row));
}

}  // namespace tfpoint::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
