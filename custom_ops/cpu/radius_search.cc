// The searches within a radius: the ball and its octants, by brute force where a tree does not pay.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/radius_search.cc"
#include "cpu/dispatch.h"
#include "hwy/foreach_target.h"

#include "cpu/kd_tree.h"
#include "cpu/point_table-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tfpoint::cpu::HWY_NAMESPACE {

namespace {

using Order = TreeSearch::Order;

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

// Finds the first points of each octant. For the nearest, the tree wins at any size.
struct OctantSearcher {
  struct Hit {
    int32_t index;
    float squared_distance;
  };

  const OctantSearch job;
  Buffer<Hit> hits = Buffer<Hit>(kOctants * (job.found.slots + 1));

  void Skip(int32_t index, int64_t point) const {
    for (int o = 0; o < kOctants; ++o) job.found.FillWith(point * kOctants + o, 0, index);
  }

  // Whether an octant is full cannot be predicted, so this has no branch on it: each octant has one
  // spare slot, which takes the hits that come too late.
  void Search(const PointTable& table, Point center, int32_t index, int64_t point) {
    const Neighbors found = job.found;
    const int32_t slots = found.slots;
    Hit* const octants = hits.data();
    int32_t counts[kOctants] = {};
    const auto take = [&](int32_t position) {
      const float squared_distance = SquaredDistance(table.At(position), center);
      const int o = Octant(table.At(position), center);
      octants[o * (slots + 1) + counts[o]] = {table.ids[position], squared_distance};
      counts[o] += (counts[o] < slots) & (squared_distance > 0);
    };
    const auto all_full = [&] { return *std::min_element(counts, counts + kOctants) == slots; };
    ScanBall(table, center, job.squared_radius, take, all_full);
    for (int o = 0; o < kOctants; ++o) {
      Hit* const octant = octants + o * (slots + 1);
      octant[counts[o]] = {index, 0};
      found.counts[point * kOctants + o] = counts[o];
      for (int32_t slot = 0; slot < slots; ++slot) {
        const Hit hit = octant[std::min(slot, counts[o])];
        found.Set(point * kOctants + o, slot, hit.index, hit.squared_distance);
      }
    }
  }
};

}  // namespace

void Compute(const BallQuery& job, const Threads& threads) {
  const TreeSearch search{job.points, job.queries,        Order::kIndex,
                          false,      job.squared_radius, job.found};
  if (search.Pays()) return Run(search, threads);
  ForEachQuery<BallSearcher>(job, job.queries, threads);
}

void Compute(const OctantSearch& job, const Threads& threads) {
  const Order order = job.nearest ? Order::kDistance : Order::kIndex;
  const TreeSearch search{job.points, job.points, order, true, job.squared_radius, job.found};
  if (job.nearest || search.Pays()) return Run(search, threads);
  ForEachQuery<OctantSearcher>(job, job.points, threads);
}

}  // namespace tfpoint::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
TFPOINT_DISPATCH(BallQuery)
TFPOINT_DISPATCH(OctantSearch)
#endif
