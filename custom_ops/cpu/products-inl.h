// The products with a layer's kernel, in float32 or, where that is asked for and faster, bfloat16.
#if defined(TFPOINT_CPU_PRODUCTS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TFPOINT_CPU_PRODUCTS_INL_H_
#undef TFPOINT_CPU_PRODUCTS_INL_H_
#else
#define TFPOINT_CPU_PRODUCTS_INL_H_
#endif

#include "cpu/sparse-inl.h"
#include "cpu/vector_width.h"

HWY_BEFORE_NAMESPACE();
namespace tfpoint::cpu::HWY_NAMESPACE {

// It holds scratch memory, so each thread needs its own.
class Products {
 public:
  explicit Products(bool bfloat16) : pairs_(kMayHavePairs && bfloat16 && MultipliesBfloat16()) {}

  // Makes a right factor for Multiply. Each row is paired with the one a vector's length below.
  Tile Weights(Tile kernel) const {
    if (!pairs_) return kernel;
    Tile paired(PairCount(kernel.rows()), kernel.columns());
    for (int64_t i = 0; i < paired.rows(); ++i) {
      const int64_t low = i + i / kLanes * kLanes;
      PairRows(kernel, low, low + kLanes, kernel.rows(), paired[i]);
    }
    return paired;
  }

  // The first `count` rows of c = (or +=) a @ weights.
  template <bool kAccumulate = false>
  void Multiply(const Tile& a, int64_t count, const Tile& weights, Tile& c) {
    if (!pairs_) return HWY_NAMESPACE::Multiply<kAccumulate>(a, count, weights, c);
    const int64_t depth = weights.rows();
    Reserve(left_, a.rows(), depth);
    for (int64_t i = 0; i < count; ++i) {
      const float* source = a[i];
      float* target = left_[i];
      for (int64_t k = 0; k < depth; k += kLanes, source += 2 * kLanes) {
        hn::Store(Pair(hn::Load(kFloats, source), hn::Load(kFloats, source + kLanes)), kFloats,
                  target + k);
      }
    }
    HWY_NAMESPACE::Multiply<kAccumulate, kMayHavePairs>(left_, count, weights, c);
  }

  // The same, for an `a` that may be sparse.
  template <bool kAccumulate = false>
  void MultiplySparse(const Tile& a, int64_t count, const Tile& weights, Tile& c) {
    if (pairs_) return Multiply<kAccumulate>(a, count, weights, c);
    HWY_NAMESPACE::MultiplySparse<kAccumulate>(a, count, weights, c);
  }

  // c += transpose(a) @ b, over their first `count` rows. `a` may be sparse.
  void AddOuterProducts(const Tile& a, const Tile& b, int64_t count, Tile& c) {
    if (!pairs_) return AddSparseOuterProducts(a, b, count, c);
    Reserve(left_, a.rows(), a.columns());
    Reserve(right_, b.rows(), b.columns());
    const int64_t depth = CeilDiv(count, 2);
    for (int64_t i = 0; i < depth; ++i) {
      PairRows(a, 2 * i, 2 * i + 1, count, left_[i]);
      PairRows(b, 2 * i, 2 * i + 1, count, right_[i]);
    }
    HWY_NAMESPACE::AddOuterProducts<false, kMayHavePairs>(left_, right_, depth, c);
  }

 private:
  static int64_t PairCount(int64_t depth) { return RoundUp(depth, 2 * kLanes) / 2; }

  static void Reserve(Tile& tile, int64_t rows, int64_t columns) {
    if (tile.rows() >= rows && tile.columns() >= columns) return;
    tile = Tile(std::max(rows, tile.rows()), std::max(columns, tile.columns()));
  }

  // Rows from `limit` on count as zero.
  static void PairRows(const Tile& tile, int64_t low, int64_t high, int64_t limit, float* target) {
    const int64_t columns = tile.columns();
    const float* first = low < limit ? tile[low] : nullptr;
    const float* second = high < limit ? tile[high] : nullptr;
    for (int64_t j = 0; j < columns; j += kLanes) {
      hn::Store(Pair(first ? hn::Load(kFloats, first + j) : hn::Zero(kFloats),
                     second ? hn::Load(kFloats, second + j) : hn::Zero(kFloats)),
                kFloats, target + j);
    }
  }

  const bool pairs_;
  Tile left_{0, 0}, right_{0, 0};
};

}  // namespace tfpoint::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
