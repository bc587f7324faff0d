// The k largest values of each channel.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/pooling.cc"
#include "cpu/dispatch.h"
#include "hwy/foreach_target.h"

#include <cmath>

#include "cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tfpoint::cpu::HWY_NAMESPACE {

namespace {

constexpr int64_t kChannelBlock = 128;

// Integers that sort as the floats do. NaN counts as infinity, and INT32_MIN is below them all.
template <class D>
HWY_INLINE auto SortKey(D d, hn::Vec<D> x) {
  const hn::RebindToSigned<D> ints;
  const auto unsigned_zero = hn::Add(x, hn::Zero(d));
  const auto bits =
      hn::BitCast(ints, hn::IfThenElse(hn::IsNaN(x), hn::Set(d, INFINITY), unsigned_zero));
  return hn::Xor(bits, hn::And(hn::BroadcastSignBit(bits), hn::Set(ints, INT32_MAX)));
}

// Enters a point in each lane's ranking, whose places lie kChannelBlock apart.
template <class D>
HWY_INLINE void Enter(D d, hn::Vec<D> key, int32_t point, int64_t k, int32_t* keys,
                      int32_t* points) {
  for (int64_t at = (k - 1) * kChannelBlock; at >= 0; at -= kChannelBlock) {
    const auto holder = hn::LoadU(d, keys + at);
    const auto beats = hn::Gt(key, holder);  // strict, so the lower index wins a tie
    if (at == (k - 1) * kChannelBlock && hn::AllFalse(d, beats)) return;
    auto new_key = key, new_point = hn::Set(d, point);
    if (at > 0) {
      const auto above = hn::LoadU(d, keys + at - kChannelBlock);
      const auto moves_down = hn::Gt(key, above);
      new_key = hn::IfThenElse(moves_down, above, key);
      new_point = hn::IfThenElse(moves_down, hn::LoadU(d, points + at - kChannelBlock), new_point);
    }
    hn::StoreU(hn::IfThenElse(beats, new_key, holder), d, keys + at);
    hn::StoreU(hn::IfThenElse(beats, new_point, hn::LoadU(d, points + at)), d, points + at);
  }
}

void Pool(const TopKPool job, int64_t cloud, Span block) {
  const int64_t channels = job.shape.channels, k = job.shape.k;
  const int32_t length = RealLength(job.lengths, cloud, job.shape.points);
  const float* features = job.features + cloud * job.shape.points * channels + block.begin;
  Buffer<int32_t> key_buffer(k * kChannelBlock, INT32_MIN), point_buffer(k * kChannelBlock, -1);
  int32_t *keys = key_buffer.data(), *points = point_buffer.data();
  for (int32_t point = 0; point < length; ++point) {
    ForEachVector(block.size(), [=](auto d, int64_t c) HWY_ATTR {
      const auto key = SortKey(d, hn::LoadU(d, features + point * channels + c));
      Enter(hn::RebindToSigned<decltype(d)>(), key, point, k, keys + c, points + c);
    });
  }
  for (int64_t place = 0; place < k; ++place) {
    const int64_t filled = std::min<int64_t>(place, std::max(length - 1, 0));
    const int64_t out = (cloud * k + place) * channels + block.begin;
    for (int64_t c = 0; c < block.size(); ++c) {
      const int32_t point = job.indices[out + c] = points[filled * kChannelBlock + c];
      job.values[out + c] = point < 0 ? 0 : features[point * channels + c];
    }
  }
}

}  // namespace

void Compute(const TopKPool& job, const Threads& threads) {
  const Blocks blocks{job.shape.channels, kChannelBlock};
  threads.ForEach(job.shape.batch * blocks.count(), [&](int64_t task) {
    Pool(job, task / blocks.count(), blocks[task % blocks.count()]);
  });
}

void Compute(const TopKPoolGrad& job, const Threads& threads) {
  const int64_t channels = job.shape.channels, k = job.shape.k;
  threads.ForEach(job.shape.batch, [&](int64_t cloud) {
    float* grad = job.features_grad + cloud * job.shape.points * channels;
    std::fill_n(grad, job.shape.points * channels, 0.0f);
    for (int64_t row = cloud * k; row < (cloud + 1) * k; ++row) {
      for (int64_t c = 0; c < channels; ++c) {
        const int32_t point = job.indices[row * channels + c];
        if (point >= 0) grad[point * channels + c] += job.values_grad[row * channels + c];
      }
    }
  });
}

}  // namespace tfpoint::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
TFPOINT_DISPATCH(TopKPool)
TFPOINT_DISPATCH(TopKPoolGrad)
#endif
