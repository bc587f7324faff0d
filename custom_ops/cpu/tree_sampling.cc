// Farthest point sampling through a KdTree.
//
// Each node knows the widest gap between one of its points and the sample. A new point can lower
// a gap only in the nodes that it is nearer to than that. Every fourth level of the tree is used,
// so that a node's children are tested a vector at a time.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/tree_sampling.cc"
#include "cpu/dispatch.h"
#include "hwy/foreach_target.h"

#include "cpu/kd_tree.h"
#include "cpu/point_table-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tfpoint::cpu::HWY_NAMESPACE {

namespace {

constexpr int kFan = KdTree::kLeafSize;

// Gaps are held as their bits, which order as they do.
constexpr int32_t kTaken = -1, kInfinite = 0x7F800000;

// The gaps of some points: a leaf's own, or the farthest of each of a node's children.
struct Gaps {
  int32_t gap[kFan], id[kFan];

  // Copies the widest gap to a place in `parent`. The lowest index wins a tie.
  HWY_INLINE void Report(Gaps& parent, int place) const {
    Ints widest = hn::Load(kInts, gap);
    for (int i = kLanes; i < kFan; i += kLanes) widest = hn::Max(widest, hn::Load(kInts, gap + i));
    widest = hn::MaxOfLanes(kInts, widest);
    Ints lowest = hn::Set(kInts, KdTree::kNoPoint);
    for (int i = 0; i < kFan; i += kLanes) {
      const auto ties = hn::Eq(hn::Load(kInts, gap + i), widest);
      lowest = hn::MaskedMinOr(lowest, ties, lowest, hn::Load(kInts, id + i));
    }
    parent.gap[place] = hn::GetLane(widest);
    parent.id[place] = hn::ReduceMin(kInts, lowest);
  }
};

struct Leaf {
  Gaps gaps;
  float x[kFan], y[kFan], z[kFan];
};

struct Fork {
  Gaps gaps;
  float low[3][kFan], high[3][kFan];
};

class TreeSampler {
 public:
  explicit TreeSampler(const KdTree& tree) : leaves_(tree.leaves) {
    for (int64_t i = 0; i < tree.leaves * kFan; i += kFan) {
      Leaf& leaf = leaves_[i / kFan];
      for (int j = 0; j < kFan; ++j) {
        leaf.x[j] = tree.x[i + j], leaf.y[j] = tree.y[i + j], leaf.z[j] = tree.z[i + j];
        leaf.gaps.id[j] = tree.ids[i + j];
        leaf.gaps.gap[j] = FirstGap(tree.ids[i + j]);
      }
    }
    int64_t children = tree.leaves, first_child = tree.first_leaf;
    visits_.emplace_back(children + kLanes);
    do {
      Buffer<Fork>& forks = levels_.emplace_back(CeilDiv(children, kFan));
      for (int64_t i = 0; i < RoundUp(children, kFan); ++i) {
        const KdTree::Node node = i < children ? tree.nodes[first_child + i] : KdTree::Node();
        Fork& fork = forks[i / kFan];
        const int j = i % kFan;
        fork.low[0][j] = node.low.x, fork.low[1][j] = node.low.y, fork.low[2][j] = node.low.z;
        fork.high[0][j] = node.high.x, fork.high[1][j] = node.high.y, fork.high[2][j] = node.high.z;
        fork.gaps.id[j] = node.lowest_id;
        fork.gaps.gap[j] = FirstGap(node.lowest_id);
      }
      children = forks.size(), first_child /= kFan;
      visits_.emplace_back(children + kLanes);
    } while (children > 1);
  }

  // Adds a point to the sample, and returns the index of the farthest from it.
  int32_t Take(int32_t id, Point point) {
    const Floats x = hn::Set(kFloats, point.x), y = hn::Set(kFloats, point.y),
                 z = hn::Set(kFloats, point.z);
    const Ints taken = hn::Set(kInts, id);
    const int top = levels_.size();
    int32_t counts[kMostLevels + 1];
    counts[top] = 1;
    // Level by level, so that the loads of several nodes overlap.
    for (int level = top; level > 0; --level) {
      int32_t *const children = visits_[level - 1].data(), count = 0;
      for (int32_t v = 0; v < counts[level]; ++v) {
        const int32_t node = visits_[level][v];
        const Fork& fork = levels_[level - 1][node];
        for (int i = 0; i < kFan; i += kLanes) {
          const auto gap = [&](int axis, Floats at) HWY_ATTR {
            return GapTo(hn::Load(kFloats, fork.low[axis] + i),
                         hn::Load(kFloats, fork.high[axis] + i), at);
          };
          const Ints distance = hn::BitCast(kInts, SquaredLength(gap(0, x), gap(1, y), gap(2, z)));
          const auto changes = hn::Or(hn::Lt(distance, hn::Load(kInts, fork.gaps.gap + i)),
                                      hn::Eq(taken, hn::Load(kInts, fork.gaps.id + i)));
          count +=
              AppendPositions(hn::RebindMask(kFloats, changes), node * kFan + i, children + count);
        }
      }
      counts[level - 1] = count;
    }
    for (int32_t v = 0; v < counts[0]; ++v) {
      const uint32_t node = visits_[0][v];
      Leaf& leaf = leaves_[node];
      for (int i = 0; i < kFan; i += kLanes) {
        const Floats distance = SquaredLength(hn::Sub(x, hn::Load(kFloats, leaf.x + i)),
                                              hn::Sub(y, hn::Load(kFloats, leaf.y + i)),
                                              hn::Sub(z, hn::Load(kFloats, leaf.z + i)));
        const Ints gap = hn::Min(hn::BitCast(kInts, distance), hn::Load(kInts, leaf.gaps.gap + i));
        const auto is_taken = hn::Eq(taken, hn::Load(kInts, leaf.gaps.id + i));
        hn::Store(hn::IfThenElse(is_taken, hn::Set(kInts, kTaken), gap), kInts, leaf.gaps.gap + i);
      }
      leaf.gaps.Report(levels_[0][node / kFan].gaps, node % kFan);
    }
    for (int level = 1; level < top; ++level) {
      for (int32_t v = 0; v < counts[level]; ++v) {
        const uint32_t node = visits_[level][v];
        levels_[level - 1][node].gaps.Report(levels_[level][node / kFan].gaps, node % kFan);
      }
    }
    Gaps farthest;
    levels_.back()[0].gaps.Report(farthest, 0);
    return farthest.id[0];
  }

 private:
  static constexpr int kMostLevels = 7;  // For 2^31 points.

  static int32_t FirstGap(int32_t id) { return id == KdTree::kNoPoint ? kTaken : kInfinite; }

  Buffer<Leaf> leaves_;
  std::vector<Buffer<Fork>> levels_;     // From the leaves' parents up to the root.
  std::vector<Buffer<int32_t>> visits_;  // The nodes that a step changes, from the leaves up.
};

void SampleCloud(const FarthestPointSample& job, int64_t cloud, const Threads& threads) {
  int32_t* const indices = job.indices + cloud * job.num_samples;
  KdTree tree;
  Run(BuildTree{Excerpt(job.points, cloud, 0, job.points.size), &tree}, threads);
  if (tree.size == 0) return void(std::fill_n(indices, job.num_samples, 0));

  int32_t id = job.starts ? std::max(job.starts[cloud], 0) : 0;
  while (!job.points.IsReal(cloud, id)) id = id < job.points.Length(cloud) ? id + 1 : 0;
  indices[0] = id;
  TreeSampler sampler(tree);
  for (int32_t i = 1; i < job.num_samples; ++i) {
    id = i < tree.size ? sampler.Take(id, job.points.At(cloud, id)) : indices[i - tree.size];
    indices[i] = id;
  }
}

}  // namespace

void Compute(const TreeSample& job, const Threads& threads) {
  const auto sample = [&](int64_t cloud, const Threads& own) {
    SampleCloud(job.sample, cloud, own);
  };
  // Only the building of a tree can use several threads.
  if (job.sample.points.batch == 1) return sample(0, threads);
  threads.ForEach(job.sample.points.batch, [&](int64_t cloud) { sample(cloud, OneThread()); });
}

}  // namespace tfpoint::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
TFPOINT_DISPATCH(TreeSample)

// Building the tree costs about 192 steps of brute force, and a step in it as much as 1,024 points.
bool tfpoint::cpu::TreeSample::Pays() const {
  const int64_t size = sample.points.size, steps = std::min<int64_t>(sample.num_samples, size);
  return steps * (size - 1024) > 192 * size;
}
#endif
