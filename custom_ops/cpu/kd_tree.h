// The spatial index under the searches and the sampling of all but small clouds.
#pragma once

#include <cmath>
#include <optional>

#include "cpu/column.h"
#include "cpu/threads.h"
#include "jobs.h"

namespace tfpoint::cpu {

// A cloud's real points, reordered so that each run of kLeafSize × 2^n that starts at a multiple of
// its length is compact in space. It splits at ranks, not at coordinates, so neither outliers nor
// copies unbalance it.
struct KdTree {
  static constexpr int kLeafSize = 16;
  // The index of the copies that fill up the last leaf's worth of points.
  static constexpr int32_t kNoPoint = INT32_MAX;

  // The box around some points. Rounding is monotonic, so the float32 distance to the box is never
  // above that to one of its points. The default is an empty node, infinitely far from everything.
  struct Node {
    Point low{INFINITY, INFINITY, INFINITY}, high{-INFINITY, -INFINITY, -INFINITY};
    int32_t lowest_id = kNoPoint;  // Lets a search skip a node that could only lose a tie.
    int32_t size = 0;              // For a leaf, how many points are real. They are in index order.
  };

  Column<float> x, y, z;
  Column<int32_t> ids;
  Column<Node> nodes;  // The root is 1, and the children of n are 2n and 2n + 1.
  int32_t size = 0;
  int64_t leaves = 0, first_leaf = 1;
};

// Draws pivots, so that no order of the points slows a selection. No result depends on the draws.
class Dice {
 public:
  int64_t Below(int64_t limit) { return (state_ = state_ * 1664525 + 1013904223) * limit >> 32; }

 private:
  uint32_t state_ = 0;
};

// The rows from `begin` to `end` of a cloud, as far as it reaches, as a batch of one.
inline Clouds Excerpt(const Clouds& clouds, int64_t cloud, int32_t begin, int32_t end) {
  const int32_t size = std::max(0, std::min(end, clouds.Length(cloud)) - begin);
  return {clouds.xyz + (cloud * clouds.size + begin) * 3, nullptr, 1, size};
}

// The jobs below are steps of those in jobs.h.

struct BuildTree {
  Clouds cloud;  // just one
  KdTree* tree;
};

// Finds the `found.slots` lowest in `order` among the points in reach, or among each octant's.
struct TreeSearch {
  enum class Order { kDistance, kIndex };

  Clouds points, queries;
  Order order;
  bool by_octant;
  std::optional<float> squared_radius;
  Neighbors found;

  // Whether it beats brute force.
  bool Pays() const;
};

struct TreeSample {
  FarthestPointSample sample;

  bool Pays() const;
};

void Run(const BuildTree&, const Threads&);
void Run(const TreeSearch&, const Threads&);
void Run(const TreeSample&, const Threads&);

}  // namespace tfpoint::cpu
