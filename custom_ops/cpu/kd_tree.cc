// Builds a KdTree: each node is split along its longest side, in passes of whole vectors.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kd_tree.cc"
#include "cpu/dispatch.h"
#include "hwy/foreach_target.h"

#include "cpu/kd_tree.h"
#include "cpu/point_table-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tfpoint::cpu::HWY_NAMESPACE {

namespace {

constexpr int kLeafSize = KdTree::kLeafSize;
static_assert(kLeafSize % kLanes == 0);

// A value among others, and how many of them are below it and at most it.
struct Pivot {
  float value;
  int64_t below, at_most;
};

constexpr int kMostRanked = 2 * kLanes;

// The value at `rank` in sorted order. The array must end in NaN, up to a whole vector.
HWY_INLINE Pivot SelectAmongFew(const float* values, int count, int rank) {
  HWY_ALIGN int32_t ranks[kMostRanked];
  Rank(values, count, ranks);
  Floats highest = hn::Set(kFloats, -INFINITY);
  for (int i = 0; i < count; i += kLanes) {
    const Floats these = hn::Load(kFloats, values + i);
    const auto early = hn::Le(hn::Load(kInts, ranks + i), hn::Set(kInts, rank));
    const auto higher = hn::And(hn::RebindMask(kFloats, early), hn::Gt(these, highest));
    highest = hn::IfThenElse(higher, these, highest);
  }
  highest = hn::MaxOfLanes(kFloats, highest);
  Pivot pivot{hn::GetLane(highest), 0, 0};
  for (int i = 0; i < count; i += kLanes) {
    pivot.below += hn::CountTrue(kFloats, hn::Lt(hn::Load(kFloats, values + i), highest));
    pivot.at_most += hn::CountTrue(kFloats, hn::Le(hn::Load(kFloats, values + i), highest));
  }
  return pivot;
}

// The points of one node.
struct Branch {
  int64_t node, begin;
  int64_t capacity;  // How many points a node has at this depth, unless it is the last.
};

class Splitter {
 public:
  // The floats of scratch that it takes to split so many points.
  static int64_t ScratchFor(int64_t size) { return 2 * size + 4 * kLeafSize; }

  Splitter(KdTree& tree, float* scratch) : tree_(tree), scratch_(scratch) {}

  void SplitAll(Branch branch) {
    if (!Split(branch)) return;
    SplitAll(Child(branch, 0));
    SplitAll(Child(branch, 1));
  }

  // Fills in a node and orders its points for its children. Returns whether it has any.
  bool Split(Branch branch) {
    const int64_t begin = branch.begin, size = Size(branch), left = branch.capacity / 2;
    if (size == 0) return false;
    KdTree::Node& node = tree_.nodes[branch.node];
    Measure(begin, size, node);
    if (branch.capacity == kLeafSize) {
      const int32_t* ids = &tree_.ids[begin];
      node.size = kLeafSize;
      while (node.size > 0 && ids[node.size - 1] == KdTree::kNoPoint) --node.size;
      return false;
    }
    const float sides[] = {node.high.x - node.low.x, node.high.y - node.low.y,
                           node.high.z - node.low.z};
    const float* const axes[] = {&tree_.x[begin], &tree_.y[begin], &tree_.z[begin]};
    const int axis = sides[2] > std::max(sides[0], sides[1]) ? 2 : sides[1] > sides[0];
    if (size > left && sides[axis] > 0) Partition(axes[axis], begin, size, left);
    return true;
  }

  static Branch Child(Branch parent, int side) {
    const int64_t half = parent.capacity / 2;
    return {2 * parent.node + side, parent.begin + side * half, half};
  }

 private:
  int64_t Size(Branch branch) const {
    return std::clamp<int64_t>(tree_.leaves * kLeafSize - branch.begin, 0, branch.capacity);
  }

  void Measure(int64_t begin, int64_t size, KdTree::Node& node) const {
    const auto measure = [=](const float* axis, float& low, float& high) HWY_ATTR {
      Floats least = hn::Load(kFloats, axis), most = least;
      for (int64_t i = kLanes; i < size; i += kLanes) {
        least = hn::Min(least, hn::Load(kFloats, axis + i));
        most = hn::Max(most, hn::Load(kFloats, axis + i));
      }
      low = hn::ReduceMin(kFloats, least), high = hn::ReduceMax(kFloats, most);
    };
    measure(&tree_.x[begin], node.low.x, node.high.x);
    measure(&tree_.y[begin], node.low.y, node.high.y);
    measure(&tree_.z[begin], node.low.z, node.high.z);
    node.lowest_id = tree_.ids[begin];
  }

  // Quickselect, on copies. Its pivots are drawn at random, so no order of the points slows it.
  Pivot Select(const float* values, int64_t count, int64_t rank) {
    float *lower = scratch_, *higher = lower + count + kLeafSize;
    int64_t dropped = 0;
    while (count > kMostRanked) {
      const auto draw = [&] { return values[dice_.Below(count)]; };
      const float a = draw(), b = draw(), c = draw();
      const float value = std::max(std::min(a, b), std::min(std::max(a, b), c));
      const Floats pivot = hn::Set(kFloats, value);
      int64_t below = 0, above = 0;
      for (int64_t i = 0; i < count; i += kLanes) {
        const Floats these = hn::Load(kFloats, values + i);
        below += Append(these, hn::Lt(these, pivot), lower + below);
        above += Append(these, hn::Gt(these, pivot), higher + above);
      }
      const int64_t at_most = dropped + count - above;
      if (rank >= at_most) {
        values = higher, count = above, dropped = at_most;
      } else if (rank < dropped + below) {
        values = lower, count = below;
      } else {
        return {value, dropped + below, at_most};
      }
      hn::StoreU(hn::NaN(kFloats), kFloats, const_cast<float*>(values) + count);
    }
    const Pivot pivot = SelectAmongFew(values, count, rank - dropped);
    return {pivot.value, dropped + pivot.below, dropped + pivot.at_most};
  }

  // Moves the `left` points with the lowest keys to the front. Both sides stay in index order.
  void Partition(const float* keys, int64_t begin, int64_t size, int64_t left) {
    const Pivot pivot = Select(keys, size, left - 1);
    int64_t ties_end = size;
    if (pivot.at_most > left) {
      ties_end = 0;
      for (int64_t ties = left - pivot.below; ties > 0; ++ties_end) {
        ties -= keys[ties_end] == pivot.value;
      }
    }
    float* const columns[] = {&tree_.x[begin], &tree_.y[begin], &tree_.z[begin],
                              reinterpret_cast<float*>(&tree_.ids[begin])};
    float* const right = scratch_;
    const int64_t stride = size - left + kLeafSize;
    const Floats value = hn::Set(kFloats, pivot.value);
    for (int64_t i = 0, kept = 0; i < size; i += kLanes) {
      const Floats key = hn::Load(kFloats, keys + i);
      const auto early = hn::Lt(hn::Iota(kInts, 0), hn::Set(kInts, ties_end - i));
      const auto stays =
          hn::Or(hn::Lt(key, value), hn::And(hn::Eq(key, value), hn::RebindMask(kFloats, early)));
      for (int c = 0; c < 4; ++c) {
        const Floats these = hn::Load(kFloats, columns[c] + i);
        Append(these, stays, columns[c] + kept);
        Append(these, hn::Not(stays), right + c * stride + i - kept);
      }
      kept += hn::CountTrue(kFloats, stays);
    }
    for (int64_t i = 0; i < size - left; i += kLanes) {
      for (int c = 0; c < 4; ++c) {
        hn::Store(hn::Load(kFloats, right + c * stride + i), kFloats, columns[c] + left + i);
      }
    }
  }

  KdTree& tree_;
  float* const scratch_;
  Dice dice_;
};

void LoadPoints(const BuildTree& job) {
  KdTree& tree = *job.tree;
  PointTable table;
  table.Load(job.cloud, 0);
  tree.size = table.size;
  tree.leaves = CeilDiv(table.size, kLeafSize);
  for (int64_t i = table.size; i < tree.leaves * kLeafSize; ++i) {
    table.x[i] = table.x[i - 1], table.y[i] = table.y[i - 1], table.z[i] = table.z[i - 1];
    table.ids[i] = KdTree::kNoPoint;
  }
  tree.x.swap(table.x), tree.y.swap(table.y), tree.z.swap(table.z), tree.ids.swap(table.ids);
}

}  // namespace

void Compute(const BuildTree& job, const Threads& threads) {
  KdTree& tree = *job.tree;
  LoadPoints(job);
  for (tree.first_leaf = 1; tree.first_leaf < tree.leaves;) tree.first_leaf *= 2;
  tree.nodes.assign(2 * tree.first_leaf, {});

  // Level by level, until there are subtrees enough to keep all threads busy.
  constexpr int64_t kFewestToShare = 4096;
  const int64_t widest = 4 * threads.count();
  Column<float> scratch(2 * tree.leaves * kLeafSize + 2 * widest * Splitter::ScratchFor(0));
  int64_t width = 1, capacity = tree.first_leaf * kLeafSize;
  for (bool last = false; !last; width *= 2, capacity /= 2) {
    last = threads.count() == 1 || width >= widest || capacity <= kFewestToShare;
    threads.ForEach(CeilDiv(tree.size, capacity), [&](int64_t i) {
      const Branch branch{width + i, i * capacity, capacity};
      Splitter splitter(tree, &scratch[i * Splitter::ScratchFor(capacity)]);
      last ? splitter.SplitAll(branch) : void(splitter.Split(branch));
    });
  }
}

}  // namespace tfpoint::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
TFPOINT_DISPATCH(BuildTree)
#endif
