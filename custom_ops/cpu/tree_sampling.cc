// Farthest point sampling through a KdTree.
//
// A point's gap is its distance to the sample, and each node knows its widest. A new sample can
// lower a gap only in the nodes that it is nearer to than that. Every fourth level of the tree is
// used, so that a node's children are tested a vector at a time.
//
// One sample at a time would wait for memory at each level. So a round nominates the few dozen
// widest gaps, samples among those alone while it can, and then updates the tree for all at once.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/tree_sampling.cc"
#include "cpu/dispatch.h"
#include "hwy/foreach_target.h"

#include <utility>

#include "cpu/kd_tree.h"
#include "cpu/point_table-inl.h"
#include "hwy/cache_control.h"

HWY_BEFORE_NAMESPACE();
namespace tfpoint::cpu::HWY_NAMESPACE {

namespace {

constexpr int kFan = KdTree::kLeafSize, kFanBits = 4;
static_assert(kFan == 1 << kFanBits);
constexpr int kMostCandidates = 64;  // One bit each in a word.

// Gaps are held as their bits, which order as they do.
constexpr int32_t kTaken = -1, kInfinite = 0x7F800000;

// A point's claim to be the next: the wider gap wins, and then the lower index.
struct Claim {
  int32_t gap, id;
};

// The points, or the nodes at one depth. Those from n × kFan on are the children of node n above.
struct Level {
  Column<int32_t> gaps, ids;  // A node's are those of its strongest claim.
  Column<float> boxes;        // [parents, low and high, 3, kFan]
};

// Some members of a level, with their claims.
struct Shortlist {
  static constexpr int kCapacity = (kMostCandidates + 1) * kFan;

  int32_t members[kCapacity], gaps[kCapacity], ids[kCapacity];
  int count = 0;

  // Adds those of a vector of members whose claims are `weakest` or stronger.
  HWY_INLINE void Admit(Ints member, Ints gap, Ints id, Claim weakest, int& end) {
    const Ints least_gap = hn::Set(kInts, weakest.gap);
    const auto wins_tie = hn::And(hn::Eq(gap, least_gap), hn::Le(id, hn::Set(kInts, weakest.id)));
    const auto admitted = hn::Or(hn::Gt(gap, least_gap), wins_tie);
    Append(member, admitted, members + end);
    Append(gap, admitted, gaps + end);
    end += Append(id, admitted, ids + end);
  }
};

// The nodes of a level that each new sample may change.
struct Visits {
  Column<int32_t> nodes, samples;
  int64_t count = 0;
};

class TreeSampler {
 public:
  // Takes the tree's ids.
  explicit TreeSampler(KdTree& tree) : tree_(tree) {
    levels_.emplace_back().ids.swap(tree.ids);
    levels_[0].ids.resize(tree.leaves * kFan);
    int64_t nodes = tree.leaves, first = tree.first_leaf;
    do {
      Level& level = levels_.emplace_back();
      level.ids.resize(RoundUp(nodes, kFan));
      level.boxes.resize(6 * level.ids.size());
      for (size_t i = 0; i < level.ids.size(); ++i) {
        const KdTree::Node node = int64_t(i) < nodes ? tree.nodes[first + i] : KdTree::Node();
        const float box[] = {node.low.x,  node.low.y,  node.low.z,
                             node.high.x, node.high.y, node.high.z};
        for (int j = 0; j < 6; ++j) level.boxes[(i / kFan * 6 + j) * kFan + i % kFan] = box[j];
        level.ids[i] = node.lowest_id;
      }
      nodes = CeilDiv(nodes, kFan), first /= kFan;
    } while (nodes > 1);
    for (Level& level : levels_) {
      level.gaps.resize(level.ids.size());
      std::transform(level.ids.begin(), level.ids.end(), level.gaps.begin(),
                     [](int32_t id) { return id == KdTree::kNoPoint ? kTaken : kInfinite; });
    }
    visits_.resize(levels_.size());
    visits_.back().nodes.assign(kMostCandidates, 0);
    visits_.back().samples.resize(kMostCandidates);
  }

  // Writes the first `count` samples, which must be no more than there are points.
  void Sample(int32_t start, int32_t count, int32_t* indices) {
    const Column<int32_t>& ids = levels_[0].ids;
    lists_[0].members[0] = std::find(ids.begin(), ids.end(), start) - ids.begin();
    indices[0] = start;
    uint64_t chosen = 1;
    for (int32_t done = 1; done < count;) {
      Apply(chosen);
      // The first samples each change much of the cloud, and each spares the next some of that.
      const Claim weakest = Nominate(std::min(kMostCandidates, 1 + done / 4));
      chosen = Choose(weakest, indices + done, count - done);
      done += hwy::PopCount(chosen);
    }
  }

 private:
  Point At(int32_t position) const {
    return {tree_.x[position], tree_.y[position], tree_.z[position]};
  }

  // Leaves in lists_[0] up to `most` points: all whose claims are the returned one or stronger.
  Claim Nominate(int most) {
    Claim weakest{0, KdTree::kNoPoint};
    Shortlist& root = lists_[levels_.size() % 2];
    root.members[0] = 0, root.count = 1;
    for (int depth = levels_.size() - 1; depth >= 0; --depth) {
      const Shortlist& parents = lists_[(depth + 1) % 2];
      Shortlist& list = lists_[depth % 2];
      const int32_t *gaps = levels_[depth].gaps.data(), *ids = levels_[depth].ids.data();
      int count = 0;
      for (int p = 0; p < parents.count; ++p) Fetch(depth, parents.members[p], depth == 0);
      for (int p = 0; p < parents.count; ++p) {
        for (int lane = 0; lane < kFan; lane += kLanes) {
          const int32_t i = parents.members[p] * kFan + lane;
          list.Admit(hn::Add(hn::Iota(kInts, 0), hn::Set(kInts, i)), hn::Load(kInts, gaps + i),
                     hn::Load(kInts, ids + i), weakest, count);
        }
      }
      while (count > most) {
        const int drawn = dice_.Below(count), before = std::exchange(count, 0);
        weakest = {list.gaps[drawn], list.ids[drawn]};
        hn::StoreU(hn::Set(kInts, kTaken), kInts, list.gaps + before);
        for (int i = 0; i < before; i += kLanes) {
          list.Admit(hn::LoadU(kInts, list.members + i), hn::LoadU(kInts, list.gaps + i),
                     hn::LoadU(kInts, list.ids + i), weakest, count);
        }
      }
      list.count = count;
    }
    return weakest;
  }

  // Samples the candidates by brute force, for as long as no other point could be the next.
  // Writes up to `most` indices, and returns a bit for each chosen candidate.
  uint64_t Choose(Claim weakest, int32_t* indices, int32_t most) {
    const Shortlist& list = lists_[0];
    HWY_ALIGN float x[kMostCandidates] = {}, y[kMostCandidates] = {}, z[kMostCandidates] = {};
    for (int i = 0; i < list.count; ++i) {
      const Point p = At(list.members[i]);
      x[i] = p.x, y[i] = p.y, z[i] = p.z;
    }
    constexpr int kVectors = kMostCandidates / kLanes;
    Ints gaps[kVectors];
    for (int v = 0; v < kVectors; ++v) {
      const auto real = hn::Lt(hn::Iota(kInts, v * kLanes), hn::Set(kInts, list.count));
      gaps[v] =
          hn::IfThenElse(real, hn::LoadU(kInts, list.gaps + v * kLanes), hn::Set(kInts, kTaken));
    }
    uint64_t chosen = 0;
    for (int32_t done = 0; done < most; ++done) {
      Ints widest = gaps[0];
      for (int v = 1; v < kVectors; ++v) widest = hn::Max(widest, gaps[v]);
      widest = hn::MaxOfLanes(kInts, widest);
      if (hn::GetLane(widest) < weakest.gap) break;
      uint64_t ties = 0;
      for (int v = 0; v < kVectors; ++v) {
        ties |= hn::BitsFromMask(kInts, hn::Eq(gaps[v], widest)) << v * kLanes;
      }
      int best = hwy::Num0BitsBelowLS1Bit_Nonzero64(ties);
      while (ties &= ties - 1) {
        const int other = hwy::Num0BitsBelowLS1Bit_Nonzero64(ties);
        if (list.ids[other] < list.ids[best]) best = other;
      }
      if (hn::GetLane(widest) == weakest.gap && list.ids[best] > weakest.id) break;
      indices[done] = list.ids[best];
      chosen |= uint64_t{1} << best;
      const DistancesFrom distances({x[best], y[best], z[best]}, x, y, z);
      for (int v = 0; v < kVectors; ++v) {
        const auto taken = hn::Eq(hn::Iota(kInts, v * kLanes), hn::Set(kInts, best));
        const Ints gap = hn::Min(gaps[v], hn::BitCast(kInts, distances.To(v * kLanes)));
        gaps[v] = hn::IfThenElse(taken, hn::Set(kInts, kTaken), gap);
      }
    }
    return chosen;
  }

  // Lowers the cloud's gaps by the chosen candidates.
  void Apply(uint64_t chosen) {
    Visits& roots = visits_.back();
    for (roots.count = 0; chosen; chosen &= chosen - 1) {
      const int32_t position = lists_[0].members[hwy::Num0BitsBelowLS1Bit_Nonzero64(chosen)];
      roots.samples[roots.count++] = position;
      levels_[0].gaps[position] = kTaken;
    }
    for (int depth = levels_.size() - 1; depth > 0; --depth) Descend(depth);
    const Visits& leaves = visits_[0];
    int32_t* const gaps = levels_[0].gaps.data();
    constexpr int kAhead = 32;
    for (int64_t v = -kAhead; v < leaves.count; ++v) {
      if (v + kAhead < leaves.count) Fetch(0, leaves.nodes[v + kAhead], true);
      if (v < 0) continue;
      const DistancesFrom distances(At(leaves.samples[v]), tree_.x.data(), tree_.y.data(),
                                    tree_.z.data());
      for (int lane = 0; lane < kFan; lane += kLanes) {
        const int32_t i = leaves.nodes[v] * kFan + lane;
        const Ints distance = hn::BitCast(kInts, distances.To(i));
        hn::Store(hn::Min(distance, hn::Load(kInts, gaps + i)), kInts, gaps + i);
      }
      Report(0, leaves.nodes[v]);
    }
    for (size_t depth = 1; depth + 1 < levels_.size(); ++depth) {
      const Visits& visits = visits_[depth];
      const int64_t parents = levels_[depth].ids.size() / kFan;
      const bool all = parents <= visits.count;
      for (int64_t v = 0; v < (all ? parents : visits.count); ++v) {
        Report(depth, all ? v : visits.nodes[v]);
      }
    }
  }

  // Of the children of the visited nodes, visits those that hold the sample, or that it is nearer
  // to than their widest gap.
  void Descend(int depth) {
    const Level& level = levels_[depth];
    const Visits& parents = visits_[depth];
    Visits& children = visits_[depth - 1];
    if (children.nodes.size() < size_t(parents.count * kFan)) {
      children.nodes.resize(parents.count * kFan), children.samples.resize(parents.count * kFan);
    }
    const int32_t* gaps = level.gaps.data();
    int32_t *const nodes = children.nodes.data(), *const samples = children.samples.data();
    int64_t count = 0;
    for (int64_t v = 0; v < parents.count; ++v) Fetch(depth, parents.nodes[v], true);
    for (int64_t v = 0; v < parents.count; ++v) {
      const int32_t parent = parents.nodes[v], sample = parents.samples[v];
      const Point point = At(sample);
      for (int lane = 0; lane < kFan; lane += kLanes) {
        const float* box = &level.boxes[int64_t{parent} * 6 * kFan + lane];
        const auto offset = [=](int axis, float at) HWY_ATTR {
          return OffsetTo(hn::Load(kFloats, box + axis * kFan),
                          hn::Load(kFloats, box + (3 + axis) * kFan), hn::Set(kFloats, at));
        };
        const Floats distance =
            SquaredLength(offset(0, point.x), offset(1, point.y), offset(2, point.z));
        const int32_t i = parent * kFan + lane;
        const Ints child = hn::Add(hn::Iota(kInts, 0), hn::Set(kInts, i));
        const auto changes = hn::Or(hn::Lt(hn::BitCast(kInts, distance), hn::Load(kInts, gaps + i)),
                                    hn::Eq(child, hn::Set(kInts, sample >> kFanBits * depth)));
        hn::StoreU(hn::Set(kInts, sample), kInts, samples + count);
        count += Append(child, changes, nodes + count);
      }
    }
    children.count = count;
  }

  // Gives a node the strongest claim among its children, which are at `depth`.
  HWY_INLINE void Report(int depth, int32_t parent) {
    const int32_t* gaps = &levels_[depth].gaps[parent * kFan];
    const int32_t* ids = &levels_[depth].ids[parent * kFan];
    Ints widest = hn::Load(kInts, gaps);
    for (int i = kLanes; i < kFan; i += kLanes) widest = hn::Max(widest, hn::Load(kInts, gaps + i));
    widest = hn::MaxOfLanes(kInts, widest);
    Ints lowest = hn::Set(kInts, KdTree::kNoPoint);
    for (int i = 0; i < kFan; i += kLanes) {
      const auto ties = hn::Eq(hn::Load(kInts, gaps + i), widest);
      lowest = hn::MaskedMinOr(lowest, ties, lowest, hn::Load(kInts, ids + i));
    }
    levels_[depth + 1].gaps[parent] = hn::GetLane(widest);
    levels_[depth + 1].ids[parent] = hn::ReduceMin(kInts, lowest);
  }

  // Starts to load a node's children.
  HWY_INLINE void Fetch(int depth, int64_t parent, bool places) const {
    const Level& level = levels_[depth];
    hwy::Prefetch(&level.gaps[parent * kFan]);
    hwy::Prefetch(&level.ids[parent * kFan]);
    if (!places) return;
    if (depth == 0) {
      for (auto* axis : {&tree_.x, &tree_.y, &tree_.z}) hwy::Prefetch(&(*axis)[parent * kFan]);
    } else {
      for (int j = 0; j < 6; ++j) hwy::Prefetch(&level.boxes[(parent * 6 + j) * kFan]);
    }
  }

  const KdTree& tree_;
  std::vector<Level> levels_;   // From the points up.
  std::vector<Visits> visits_;  // The parents of each level.
  Shortlist lists_[2];
  Dice dice_;
};

void SampleCloud(const FarthestPointSample& job, int64_t cloud, const Threads& threads) {
  int32_t* const indices = job.indices + cloud * job.num_samples;
  KdTree tree;
  Run(BuildTree{Excerpt(job.points, cloud, 0, job.points.size), &tree}, threads);
  if (tree.size == 0) return void(std::fill_n(indices, job.num_samples, 0));

  int32_t start = job.starts ? std::max(job.starts[cloud], 0) : 0;
  while (!job.points.IsReal(cloud, start)) start = start < job.points.Length(cloud) ? start + 1 : 0;
  TreeSampler(tree).Sample(start, std::min(job.num_samples, tree.size), indices);
  for (int32_t i = tree.size; i < job.num_samples; ++i) indices[i] = indices[i - tree.size];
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
