// The mean and covariance of rows that pass through a chunk at a time.
#if defined(TFPOINT_CPU_COVARIANCE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TFPOINT_CPU_COVARIANCE_INL_H_
#undef TFPOINT_CPU_COVARIANCE_INL_H_
#else
#define TFPOINT_CPU_COVARIANCE_INL_H_
#endif

#include <utility>

#include "cpu/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tfpoint::cpu::HWY_NAMESPACE {

// Products are of the rows less a pivot, which keeps the variance of a column whose mean is large.
// They add up in float32 for a few chunks, and then in float64.
class CovarianceSums {
 public:
  explicit CovarianceSums(int64_t width)
      : width_(width),
        pivot_(RoundUp(width, kLanes)),
        recent_(width + 1, width),
        totals_((width + 1) * width) {}

  // `rows` ends in a column of ones, whose products are the sums. It is overwritten.
  void Add(Tile& rows, int64_t count) {
    if (recent_count_ == 0) CopyRow(rows[0], width_, pivot_.data());
    for (int64_t c = 0; c < width_; c += kLanes) {
      const Floats pivot = hn::Load(kFloats, &pivot_[c]);  // zero past the width
      float* row = rows[0] + c;
      for (int64_t i = 0, stride = rows.stride(); i < count; ++i, row += stride) {
        hn::Store(hn::Sub(hn::Load(kFloats, row), pivot), kFloats, row);
      }
    }
    AddOuterProducts<true>(rows, rows, count, recent_);
    if ((recent_count_ += count) >= 2048) Flush();
  }

  void Add(CovarianceSums& other) {
    other.Flush();
    for (size_t i = 0; i < totals_.size(); ++i) totals_[i] += other.totals_[i];
    count_ += other.count_;
  }

  void Write(CovarianceOutput out) {
    Flush();
    const double per_row = count_ ? 1.0 / count_ : 0, *sums = &totals_[width_ * width_];
    for (int64_t i = 0; i < width_; ++i) {
      out.mean[i] = sums[i] * per_row;
      for (int64_t j = 0; j <= i; ++j) {
        out.covariance[i * width_ + j] = out.covariance[j * width_ + i] =
            (totals_[i * width_ + j] - sums[i] * sums[j] * per_row) * per_row;
      }
    }
  }

 private:
  void Flush() {
    const float* offsets = recent_[width_];
    for (int64_t i = 0; i < width_; ++i) {
      const double pivot = pivot_[i], sum = offsets[i] + recent_count_ * pivot;
      totals_[width_ * width_ + i] += sum;
      for (int64_t j = 0; j <= i; ++j) {
        totals_[i * width_ + j] += recent_[i][j] + pivot * offsets[j] + sum * pivot_[j];
      }
    }
    count_ += std::exchange(recent_count_, 0);
    recent_.Clear();
  }

  const int64_t width_;
  int64_t recent_count_ = 0, count_ = 0;
  Buffer<float> pivot_;
  Tile recent_;
  Buffer<double> totals_;
};

}  // namespace tfpoint::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
