// Vector types, and loops over rows of any length.
#if defined(TFPOINT_CPU_SIMD_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TFPOINT_CPU_SIMD_INL_H_
#undef TFPOINT_CPU_SIMD_INL_H_
#else
#define TFPOINT_CPU_SIMD_INL_H_
#endif

#include <cstdint>

#include "cpu/buffer.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace tfpoint::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using FloatTag = hn::ScalableTag<float>;
using IntTag = hn::ScalableTag<int32_t>;
using Floats = hn::Vec<FloatTag>;
using Ints = hn::Vec<IntTag>;
constexpr FloatTag kFloats;
constexpr IntTag kInts;
constexpr int kLanes = hn::MaxLanes(kFloats);

// Calls body(tag, i) over [0, count): whole vectors first, then one lane at a time.
template <class Body>
HWY_INLINE void ForEachVector(int64_t count, const Body& body) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) body(kFloats, i);
  for (; i < count; ++i) body(hn::CappedTag<float, 1>(), i);
}

// A vector's worth of a row, or the `count` lanes at its end.
template <bool kWhole>
struct Part {
  size_t count;

  HWY_INLINE Floats Load(const float* source) const {
    return kWhole ? hn::LoadU(kFloats, source) : hn::LoadN(kFloats, source, count);
  }
  HWY_INLINE void Store(Floats value, float* target) const {
    kWhole ? hn::StoreU(value, kFloats, target) : hn::StoreN(value, kFloats, target, count);
  }
  HWY_INLINE void Add(Floats value, float* target) const {
    Store(hn::Add(Load(target), value), target);
  }
};

// Calls body(part, i) over [0, count). It suits short rows, which are mostly end.
template <class Body>
HWY_INLINE void ForEachPart(int64_t count, const Body& body) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) body(Part<true>{kLanes}, i);
  if (i < count) body(Part<false>{size_t(count - i)}, i);
}

template <class D>
HWY_INLINE void AddTo(hn::Vec<D> value, D d, float* target) {
  hn::StoreU(hn::Add(hn::LoadU(d, target), value), d, target);
}

HWY_INLINE void CopyRow(const float* source, int64_t count, float* target) {
  ForEachVector(count, [=](auto d, int64_t i)
                           HWY_ATTR { hn::StoreU(hn::LoadU(d, source + i), d, target + i); });
}

HWY_INLINE void AddRow(const float* source, int64_t count, float* target) {
  ForEachVector(
      count, [=](auto d, int64_t i) HWY_ATTR { AddTo(hn::LoadU(d, source + i), d, target + i); });
}

// Passes NaN on, so that a diverged training shows in its loss.
template <class V>
HWY_INLINE V Relu(V x) {
  return hn::IfThenZeroElse(hn::Lt(x, hn::Zero(hn::DFromV<V>())), x);
}

}  // namespace tfpoint::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
