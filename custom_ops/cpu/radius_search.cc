// The searches within a radius: the ball, and its eight octants.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/radius_search.cc"
#include "cpu/dispatch.h"
#include "hwy/foreach_target.h"

#include "cpu/point_table-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tfpoint::cpu::HWY_NAMESPACE {

namespace {

struct BallSearcher {
  const BallQuery job;

  void Skip(int32_t, int64_t row) const { job.found.FillWithFirst(row, 0); }

  void Search(const PointTable& table, Point query, int32_t, int64_t row) const {
    const Neighbors found = job.found;
    int32_t count = 0;
    const auto full = [&] { return count == found.slots; };
    const auto take = [&](int32_t position) {
      if (full()) return;
      found.Set(row, count++, table.ids[position], SquaredDistance(table.At(position), query));
    };
    ScanBall(table, query, job.squared_radius, take, full);
    found.FillWithFirst(row, count);
  }
};

struct OctantSearcher {
  const OctantSearch job;

  void Skip(int32_t index, int64_t point) const {
    for (int o = 0; o < kOctants; ++o) job.found.FillWith(point * kOctants + o, 0, index);
  }

  void Search(const PointTable& table, Point center, int32_t index, int64_t point) const {
    const Neighbors found = job.found;
    int32_t counts[kOctants] = {};
    int full_octants = 0;
    const auto take = [&](int32_t position) {
      const Point neighbor = table.At(position);
      const float squared_distance = SquaredDistance(neighbor, center);
      if (squared_distance == 0) return;
      const int octant = Octant(neighbor, center);
      const int64_t row = point * kOctants + octant;
      int32_t& count = counts[octant];
      if (job.nearest) {
        count = found.InsertByDistance(row, count, table.ids[position], squared_distance);
      } else if (count < found.slots) {
        found.Set(row, count++, table.ids[position], squared_distance);
        full_octants += count == found.slots;
      }
    };
    ScanBall(table, center, job.squared_radius, take, [&] { return full_octants == kOctants; });
    for (int o = 0; o < kOctants; ++o) found.FillWith(point * kOctants + o, counts[o], index);
  }
};

}  // namespace

void Compute(const BallQuery& job, const Threads& threads) {
  ForEachQuery<BallSearcher>(job, job.queries, threads);
}

void Compute(const OctantSearch& job, const Threads& threads) {
  ForEachQuery<OctantSearcher>(job, job.points, threads);
}

}  // namespace tfpoint::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
TFPOINT_DISPATCH(BallQuery)
TFPOINT_DISPATCH(OctantSearch)
#endif
