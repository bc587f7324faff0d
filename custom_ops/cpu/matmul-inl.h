// The matrix product inside the fused kernels. Their operands are small, already in cache and used
// many times, and a BLAS call would pack them afresh each time.
#if defined(TFPOINT_CPU_MATMUL_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TFPOINT_CPU_MATMUL_INL_H_
#undef TFPOINT_CPU_MATMUL_INL_H_
#else
#define TFPOINT_CPU_MATMUL_INL_H_
#endif

#include "cpu/simd-inl.h"
#include "jobs.h"

HWY_BEFORE_NAMESPACE();
namespace tfpoint::cpu::HWY_NAMESPACE {

// A tile of the product fills the vector registers: 32 on AVX-512 and NEON, 16 otherwise.
constexpr int kTileRows = 6;
constexpr int kTileVectors = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 4 : 2;
constexpr int kPanelWidth = kTileVectors * kLanes;

// A row length with room for whole panels and tiles. It is no power of two, so that consecutive
// rows fall in different cache sets.
constexpr int64_t PaddedStride(int64_t columns) { return RoundUp(columns, kPanelWidth) + 16; }

// The left factor, in any layout: element (i, k) is data[i * row_stride + k * depth_stride].
struct LeftFactor {
  const float* data;
  int64_t row_stride, depth_stride;
};

// The right factor: kPanelWidth columns, with every row on a vector's boundary.
struct Panel {
  const float* data;
  int64_t row_stride = kPanelWidth;
};

// Some processors multiply bfloat16 twice as fast as float32: a lane then holds a pair of them, and
// one instruction adds both products to a float32 sum.
constexpr bool kMayHavePairs = HWY_TARGET == HWY_AVX3;

// Rounds to the nearest, and a tie away from zero.
HWY_INLINE Floats Pair(Floats low, Floats high) {
  const hn::RebindToUnsigned<FloatTag> bits;
  const auto half = hn::Set(bits, 0x8000), upper = hn::Set(bits, 0xFFFF0000);
  return hn::BitCast(kFloats, hn::OrAnd(hn::ShiftRight<16>(hn::Add(hn::BitCast(bits, low), half)),
                                        hn::Add(hn::BitCast(bits, high), half), upper));
}

template <bool kPairs>
HWY_INLINE Floats AddProducts(Floats a, Floats b, Floats sum) {
#if HWY_TARGET == HWY_AVX3
  if (kPairs) {  // Its intrinsic would need every kernel compiled for one more target.
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    return sum;
  }
#endif
  return hn::MulAdd(a, b, sum);
}

template <int kVectors, bool kAccumulate, bool kPairs>
HWY_INLINE void MultiplyTile(LeftFactor a, int64_t depth, Panel panel, float* c, int64_t c_stride) {
  Floats sums[kTileRows][kVectors];
  HWY_UNROLL(8)
  for (int i = 0; i < kTileRows; ++i) {
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      sums[i][v] =
          kAccumulate ? hn::LoadU(kFloats, c + i * c_stride + v * kLanes) : hn::Zero(kFloats);
    }
  }
  for (int64_t k = 0; k < depth; ++k) {
    Floats b[kVectors];
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      b[v] = hn::Load(kFloats, panel.data + k * panel.row_stride + v * kLanes);
    }
    HWY_UNROLL(8)
    for (int i = 0; i < kTileRows; ++i) {
      const Floats left = hn::Set(kFloats, a.data[i * a.row_stride + k * a.depth_stride]);
      HWY_UNROLL(4)
      for (int v = 0; v < kVectors; ++v) sums[i][v] = AddProducts<kPairs>(left, b[v], sums[i][v]);
    }
  }
  HWY_UNROLL(8)
  for (int i = 0; i < kTileRows; ++i) {
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      hn::StoreU(sums[i][v], kFloats, c + i * c_stride + v * kLanes);
    }
  }
}

// c[rows, width] = (or +=) a[rows, depth] @ panel[depth, kPanelWidth].
// It works in whole tiles, so `a` and `c` need room for rows and columns past those asked for.
template <bool kAccumulate, bool kPairs = false>
HWY_NOINLINE void MultiplyPanel(LeftFactor a, int64_t rows, int64_t depth, Panel panel,
                                int64_t width, float* c, int64_t c_stride) {
  for (int64_t i = 0; i < rows; i += kTileRows) {
    const LeftFactor tile{a.data + i * a.row_stride, a.row_stride, a.depth_stride};
    if (width <= 2 * kLanes) {
      MultiplyTile<2, kAccumulate, kPairs>(tile, depth, panel, c + i * c_stride, c_stride);
    } else {
      MultiplyTile<kTileVectors, kAccumulate, kPairs>(tile, depth, panel, c + i * c_stride,
                                                      c_stride);
    }
  }
}

}  // namespace tfpoint::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
