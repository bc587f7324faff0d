// Products whose left factor comes out of a ReLU, so that half of it or more is zero.
//
// A row of the product adds up only the rows of the right factor that its nonzeros pick. Terms are
// added in the dense product's order, so with a finite right factor either gives the same sums.
#if defined(TFPOINT_CPU_SPARSE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TFPOINT_CPU_SPARSE_INL_H_
#undef TFPOINT_CPU_SPARSE_INL_H_
#else
#define TFPOINT_CPU_SPARSE_INL_H_
#endif

#include "cpu/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tfpoint::cpu::HWY_NAMESPACE {

// It takes a load for each multiplication, from a block of the right factor that must stay in the
// first cache. That pays with AVX2. It has not been timed with other vectors.
constexpr bool kSkipsZeros = HWY_TARGET == HWY_AVX2;

// Eight sums hide the latency of adding to each.
constexpr int kSparseVectors = 8;
constexpr int64_t kSparseWidth = kSparseVectors * kLanes;

// Which elements are not zero, in a block of a left factor.
struct Pattern {
  static constexpr int64_t kMostRows = 22 * kTileRows, kMostDepth = 64;

  // The arrays have room for a vector past the block's edge, as a Tile has.
  Pattern(LeftFactor a, int64_t rows, int64_t depth) : a(a), rows(rows), depth(depth) {
    if (a.depth_stride != 1) {
      ReadAcrossRows();
    } else if (depth == kMostDepth) {  // A constant lets the compiler unroll the loop.
      ReadAlongRows(kMostDepth);
    } else {
      ReadAlongRows(depth);
    }
    int64_t nonzeros = 0;
    for (int64_t i = 0; i < rows; ++i) nonzeros += hwy::PopCount(bits[i]);
    // A nonzero costs an eighth more than a dense element, and a row as much as six.
    pays = nonzeros + nonzeros / 8 + 6 * rows < rows * depth;
  }

  const LeftFactor a;
  const int64_t rows, depth;
  uint64_t bits[kMostRows + kLanes];
  bool pays;

 private:
  HWY_INLINE void ReadAlongRows(int64_t depth) {
    for (int64_t i = 0; i < rows; ++i) {
      const float* row = a.data + i * a.row_stride;
      uint64_t zeros = 0;
      for (int64_t k = 0; k < depth; k += kLanes) {
        zeros |= hn::BitsFromMask(kFloats, hn::Eq(hn::LoadU(kFloats, row + k), hn::Zero(kFloats)))
                 << k;
      }
      bits[i] = ~zeros & ~uint64_t{0} >> (64 - depth);
    }
  }

  void ReadAcrossRows() {
    for (int64_t i = 0; i < rows; i += kLanes) {
      HWY_ALIGN int32_t halves[2][kLanes];
      for (int64_t half = 0; half < 2; ++half) {
        Ints zeros = hn::Zero(kInts);
        for (int64_t k = std::min(depth, 32 * half + 32) - 1; k >= 32 * half; --k) {
          const auto zero =
              hn::Eq(hn::LoadU(kFloats, a.data + i + k * a.depth_stride), hn::Zero(kFloats));
          zeros =
              hn::Sub(hn::Add(zeros, zeros), hn::VecFromMask(kInts, hn::RebindMask(kInts, zero)));
        }
        hn::Store(zeros, kInts, halves[half]);
      }
      for (int lane = 0; lane < kLanes; ++lane) {
        const uint64_t zeros = uint32_t(halves[0][lane]) | uint64_t(halves[1][lane]) << 32;
        bits[i + lane] = ~zeros & ~uint64_t{0} >> (64 - depth);
      }
    }
  }
};

// c[rows, kSparseWidth] = (or +=) the pattern's block @ panel[depth, kSparseWidth].
template <bool kAccumulate>
HWY_NOINLINE void MultiplyNonzeros(const Pattern& pattern, Panel panel, float* c,
                                   int64_t c_stride) {
  const LeftFactor a = pattern.a;
  for (int64_t i = 0, rows = pattern.rows; i < rows; ++i, c += c_stride) {
    const float* row = a.data + i * a.row_stride;
    Floats sums[kSparseVectors];
    HWY_UNROLL(8)
    for (int v = 0; v < kSparseVectors; ++v) {
      sums[v] = kAccumulate ? hn::LoadU(kFloats, c + v * kLanes) : hn::Zero(kFloats);
    }
    for (uint64_t rest = pattern.bits[i]; rest; rest &= rest - 1) {
      const int64_t k = hwy::Num0BitsBelowLS1Bit_Nonzero64(rest);
      const Floats left = hn::Set(kFloats, row[k * a.depth_stride]);
      const float* right = panel.data + k * panel.row_stride;
      asm("" : "+r"(right));  // With an index register, Intel would take two steps a load.
      HWY_UNROLL(8)
      for (int v = 0; v < kSparseVectors; ++v) {
        sums[v] = hn::MulAdd(left, hn::Load(kFloats, right + v * kLanes), sums[v]);
      }
    }
    HWY_UNROLL(8)
    for (int v = 0; v < kSparseVectors; ++v) hn::StoreU(sums[v], kFloats, c + v * kLanes);
  }
}

template <bool kAccumulate>
HWY_INLINE void MultiplyBlock(const Pattern& pattern, Panel b, int64_t columns, float* c,
                              int64_t c_stride) {
  int64_t j = 0;
  for (; pattern.pays && j + kSparseWidth <= columns; j += kSparseWidth) {
    MultiplyNonzeros<kAccumulate>(pattern, {b.data + j, b.row_stride}, c + j, c_stride);
  }
  for (; j < columns; j += kPanelWidth) {
    MultiplyPanel<kAccumulate>(pattern.a, pattern.rows, pattern.depth, {b.data + j, b.row_stride},
                               columns - j, c + j, c_stride);
  }
}

// c[rows, columns] = (or +=) a[rows, depth] @ b[depth, columns].
template <bool kAccumulate>
void MultiplyInBlocks(LeftFactor a, int64_t rows, int64_t depth, const Tile& b, int64_t columns,
                      Tile& c) {
  // The dense product writes whole tiles, which must not reach into the next block.
  const Blocks bands = EvenBlocks(rows, Pattern::kMostRows, kTileRows);
  const Blocks layers = EvenBlocks(depth, Pattern::kMostDepth, kLanes);
  for (int64_t band = 0; band < bands.count(); ++band) {
    for (int64_t layer = 0; layer < layers.count(); ++layer) {
      const Span i = bands[band], k = layers[layer];
      const float* corner = a.data + i.begin * a.row_stride + k.begin * a.depth_stride;
      const Pattern pattern({corner, a.row_stride, a.depth_stride}, i.size(), k.size());
      const Panel panel{b[k.begin], b.stride()};
      if (kAccumulate || layer > 0) {
        MultiplyBlock<true>(pattern, panel, columns, c[i.begin], c.stride());
      } else {
        MultiplyBlock<false>(pattern, panel, columns, c[i.begin], c.stride());
      }
    }
  }
}

// Multiply, for an `a` that may be sparse.
template <bool kAccumulate = false>
HWY_INLINE void MultiplySparse(const Tile& a, int64_t count, const Tile& b, Tile& c) {
  if (!kSkipsZeros || b.columns() < kSparseWidth) return Multiply<kAccumulate>(a, count, b, c);
  MultiplyInBlocks<kAccumulate>({a[0], a.stride(), 1}, count, b.rows(), b, b.columns(), c);
}

// AddOuterProducts, likewise.
HWY_INLINE void AddSparseOuterProducts(const Tile& a, const Tile& b, int64_t count, Tile& c) {
  if (!kSkipsZeros || c.columns() < kSparseWidth) return AddOuterProducts(a, b, count, c);
  MultiplyInBlocks<true>({a[0], 1, a.stride()}, c.rows(), count, b, c.columns(), c);
}

}  // namespace tfpoint::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
