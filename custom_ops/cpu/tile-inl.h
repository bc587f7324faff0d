// Small matrices in scratch memory, and their products.
#if defined(TFPOINT_CPU_TILE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TFPOINT_CPU_TILE_INL_H_
#undef TFPOINT_CPU_TILE_INL_H_
#else
#define TFPOINT_CPU_TILE_INL_H_
#endif

#include "cpu/matmul-inl.h"
#include "cpu/threads.h"

HWY_BEFORE_NAMESPACE();
namespace tfpoint::cpu::HWY_NAMESPACE {

// A matrix of zeros, with the spare rows and columns that MultiplyPanel works in.
class Tile {
 public:
  Tile(int64_t rows, int64_t columns)
      : rows_(rows),
        columns_(columns),
        stride_(PaddedStride(columns)),
        data_((rows + kTileRows) * stride_) {}

  static Tile Of(const float* source, int64_t rows, int64_t columns) {
    Tile tile(rows, columns);
    tile.Load(source, rows);
    return tile;
  }

  static Tile OfTranspose(const float* source, int64_t rows, int64_t columns) {
    return OfTransposedBand(source, rows, columns, {0, columns});
  }

  static Tile OfTransposedBand(const float* source, int64_t rows, int64_t columns, Span band) {
    Tile tile(band.size(), rows);
    for (int64_t top = 0; top < rows; top += 16) {  // a cache line of the tile at a time
      for (int64_t j = 0; j < band.size(); ++j) {
        for (int64_t i = top; i < std::min(top + 16, rows); ++i) {
          tile[j][i] = source[i * columns + band.begin + j];
        }
      }
    }
    return tile;
  }

  // The bias is the last row, for a left factor that ends in a column of ones.
  static Tile Of(Linear linear) {
    Tile tile(linear.inputs + 1, linear.outputs);
    tile.Load(linear.matrix, linear.inputs);
    CopyRow(linear.bias, linear.outputs, tile[linear.inputs]);
    return tile;
  }

  int64_t rows() const { return rows_; }
  int64_t columns() const { return columns_; }
  int64_t stride() const { return stride_; }
  float* operator[](int64_t row) { return data_.data() + row * stride_; }
  const float* operator[](int64_t row) const { return data_.data() + row * stride_; }

  void Load(const float* source, int64_t rows) { LoadBand(source, rows, columns_, {0, columns_}); }

  void Store(Span rows, float* target) const {
    for (int64_t i = 0; i < rows.size(); ++i) {
      CopyRow((*this)[rows.begin + i], columns_, target + i * columns_);
    }
  }

  // These copy between the tile's first columns and a band of those of a matrix [rows, columns].
  void LoadBand(const float* source, int64_t rows, int64_t columns, Span band) {
    for (int64_t i = 0; i < rows; ++i) {
      CopyRow(source + i * columns + band.begin, band.size(), (*this)[i]);
    }
  }

  void StoreBand(float* target, int64_t rows, int64_t columns, Span band) const {
    for (int64_t i = 0; i < rows; ++i) {
      CopyRow((*this)[i], band.size(), target + i * columns + band.begin);
    }
  }

  void Add(const Tile& other) { AddRow(other[0], data_.size(), data_.data()); }
  void Clear() { std::fill(data_.begin(), data_.end(), 0.0f); }

 private:
  int64_t rows_, columns_, stride_;
  Buffer<float> data_;
};

// The first `count` rows of c = (or +=) a @ b.
template <bool kAccumulate = false, bool kPairs = false>
HWY_INLINE void Multiply(const Tile& a, int64_t count, const Tile& b, Tile& c) {
  for (int64_t j = 0; j < b.columns(); j += kPanelWidth) {
    MultiplyPanel<kAccumulate, kPairs>({a[0], a.stride(), 1}, count, b.rows(),
                                       {b[0] + j, b.stride()}, b.columns() - j, c[0] + j,
                                       c.stride());
  }
}

// c += transpose(a) @ b, over their first `count` rows. kLower may skip what is above the diagonal.
template <bool kLower = false, bool kPairs = false>
HWY_INLINE void AddOuterProducts(const Tile& a, const Tile& b, int64_t count, Tile& c) {
  for (int64_t j = 0; j < c.columns(); j += kPanelWidth) {
    const int64_t top = kLower ? j : 0;
    MultiplyPanel<true, kPairs>({a[0] + top, 1, a.stride()}, c.rows() - top, count,
                                {b[0] + j, b.stride()}, c.columns() - j, c[top] + j, c.stride());
  }
}

}  // namespace tfpoint::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
