// Reads the rows of OctantRows, and takes gradients back through them.
#if defined(TFPOINT_CPU_OCTANT_ROWS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TFPOINT_CPU_OCTANT_ROWS_INL_H_
#undef TFPOINT_CPU_OCTANT_ROWS_INL_H_
#else
#define TFPOINT_CPU_OCTANT_ROWS_INL_H_
#endif

#include "cpu/simd-inl.h"
#include "cpu/threads.h"

HWY_BEFORE_NAMESPACE();
namespace tfpoint::cpu::HWY_NAMESPACE {

// An empty octant holds the point itself in every slot, so all of a point's empty octants have one
// row. It goes by this number, and is computed once.
constexpr int kOwnRow = kOctants;

// One cloud's rows, cut to a block of channels. Channel numbers count from the block's start.
class CloudRows {
 public:
  CloudRows(const OctantRows& rows, int64_t cloud, Span channels)
      : table_(rows.table),
        centers_(rows.centers),
        indices_(rows.indices + cloud * rows.points * kOctants * rows.slots),
        first_point_(cloud * rows.points),
        first_channel_(channels.begin),
        slots_(rows.slots),
        stride_(rows.channels),
        width_(channels.size()) {}

  // Bit o is set if the point's octant o is empty.
  unsigned EmptyOctants(int32_t point) const {
    unsigned empty = 0;
    for (int octant = 0; octant < kOctants; ++octant) {
      bool all_own = true;
      for (int64_t slot = 0; slot < slots_; ++slot) all_own &= Source(point, octant, slot) == point;
      empty |= unsigned{all_own} << octant;
    }
    return empty;
  }

  // Calls use(tag, channel, value) along a row.
  template <class Use>
  HWY_INLINE void Read(int32_t point, int octant, const Use use) const {
    const CloudRows rows = *this;  // a copy stays in registers, whatever `use` stores
    const float* center = centers_ + CenterOffset(point);
    WithOffsets(point, octant, [&](int64_t slots, const auto& offset) HWY_ATTR {
      ForEachVector(rows.width_, [&](auto d, int64_t c) HWY_ATTR {
        auto sum = hn::LoadU(d, rows.table_ + offset(0) + c);
        for (int64_t s = 1; s < slots; ++s)
          sum = hn::Add(sum, hn::LoadU(d, rows.table_ + offset(s) + c));
        use(d, c, hn::Sub(sum, hn::LoadU(d, center + c)));
      });
    });
  }

  // Adds a row's gradient, grad(tag, channel), to the gradients of what the row was made from.
  template <class Grad>
  HWY_INLINE void AddGradient(int32_t point, int octant, OctantRowsGrad out,
                              const Grad grad) const {
    const int64_t width = width_;
    float* center = out.centers + CenterOffset(point);
    WithOffsets(point, octant, [&](int64_t slots, const auto& offset) HWY_ATTR {
      ForEachVector(width, [&](auto d, int64_t c) HWY_ATTR {
        const auto g = grad(d, c);
        for (int64_t s = 0; s < slots; ++s) AddTo(g, d, out.table + offset(s) + c);
        AddTo(hn::Neg(g), d, center + c);
      });
    });
  }

  void ClearGradient(int32_t point, OctantRowsGrad out) const {
    std::fill_n(out.centers + CenterOffset(point), width_, 0.0f);
    for (int64_t s = 0; s < slots_; ++s)
      std::fill_n(out.table + TableOffset(point, s), width_, 0.0f);
  }

 private:
  int32_t Source(int32_t point, int octant, int64_t slot) const {
    return octant == kOwnRow ? point
                             : indices_[(int64_t{point} * kOctants + octant) * slots_ + slot];
  }

  int64_t TableOffset(int32_t point, int64_t slot) const {
    return ((first_point_ + point) * slots_ + slot) * stride_ + first_channel_;
  }

  int64_t CenterOffset(int32_t point) const {
    return (first_point_ + point) * stride_ + first_channel_;
  }

  // Calls use(slots, offset), where offset(slot) locates a term of the row in the table.
  // The paper's slot counts get loops of fixed length, with their offsets worked out once.
  template <class Use>
  HWY_INLINE void WithOffsets(int32_t point, int octant, const Use& use) const {
    const auto offset = [=](int64_t slot) {
      return TableOffset(Source(point, octant, slot), slot);
    };
    if (slots_ == 2) {
      const int64_t offsets[] = {offset(0), offset(1)};
      use(2, [&](int64_t slot) { return offsets[slot]; });
    } else if (slots_ == 3) {
      const int64_t offsets[] = {offset(0), offset(1), offset(2)};
      use(3, [&](int64_t slot) { return offsets[slot]; });
    } else {
      use(slots_, offset);
    }
  }

  const float *table_, *centers_;
  const int32_t* indices_;
  int64_t first_point_, first_channel_, slots_, stride_, width_;
};

}  // namespace tfpoint::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
