// All the searches, through a KdTree.
//
// A packet of nearby queries, one in each lane, walks the tree together. Each lane keeps a sorted
// list of its best hits. A hit is one 64-bit key that holds both its distance and its index, so a
// list is kept sorted by minima and maxima alone, and the order of the walk cannot change a tie.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/tree_search.cc"
#include "cpu/dispatch.h"
#include "hwy/foreach_target.h"

#include "cpu/kd_tree.h"
#include "cpu/point_table-inl.h"
#include "hwy/cache_control.h"

HWY_BEFORE_NAMESPACE();
namespace tfpoint::cpu::HWY_NAMESPACE {

namespace {

constexpr int kLeafSize = KdTree::kLeafSize;
using Order = TreeSearch::Order;
using Lanes = hn::Mask<IntTag>;

// A key for each lane. `major` decides, and `minor` breaks a tie. Distances are held as their bits,
// which order as they do.
struct Keys {
  Ints major, minor;
};

// Keys as doubles, which order as their bits do, and have a minimum at every vector width.
struct PackedKeys {
  static constexpr hn::ScalableTag<double> kTag{};
  // Added to the high half, so that no double is denormal.
  static constexpr int32_t kBias = 1 << 20;
  // The major half of an empty slot: above an infinite distance, and below a NaN once biased.
  static constexpr int32_t kEmpty = 0x7FC00000;

  hn::Vec<decltype(kTag)> even, odd;

  static HWY_INLINE PackedKeys Pack(Keys keys) {
    const Ints major = hn::Add(keys.major, hn::Set(kInts, kBias));
    return {hn::BitCast(kTag, hn::InterleaveEven(kInts, keys.minor, major)),
            hn::BitCast(kTag, hn::InterleaveOdd(kInts, keys.minor, major))};
  }

  HWY_INLINE Keys Unpack() const {
    const Ints a = hn::BitCast(kInts, even), b = hn::BitCast(kInts, odd);
    return {hn::Sub(hn::InterleaveOdd(kInts, a, b), hn::Set(kInts, kBias)),
            hn::InterleaveEven(kInts, a, b)};
  }

  // Keeps the lower key in each lane, and leaves the higher in `other`.
  HWY_INLINE void KeepLower(PackedKeys& other) {
    const PackedKeys before = *this;
    even = hn::Min(before.even, other.even), odd = hn::Min(before.odd, other.odd);
    other = {hn::Max(before.even, other.even), hn::Max(before.odd, other.odd)};
  }
};

HWY_INLINE Ints Empty() { return hn::Set(kInts, PackedKeys::kEmpty); }

// A tree of the points with an index below `end`.
struct Prefix {
  int32_t end;
  KdTree tree;
};

// Ever longer prefixes of a cloud, up to the whole. A crowded ball finds its first points in a
// short one, where they are not hidden among thousands of later ones.
using Prefixes = std::vector<Prefix>;

Prefixes BuildPrefixes(const TreeSearch& job, int64_t cloud, const Threads& threads) {
  constexpr int kGrowth = 8, kShortest = 32;
  Prefixes prefixes;
  int32_t end = job.points.Length(cloud);
  do {
    KdTree& tree = prefixes.insert(prefixes.begin(), {end, {}})->tree;
    Run(BuildTree{Excerpt(job.points, cloud, 0, end), &tree}, threads);
    end /= kGrowth;
  } while (job.order == Order::kIndex && end >= kShortest);
  return prefixes;
}

template <Order kOrder, bool kByOctant>
class PacketSearcher {
 public:
  PacketSearcher(const TreeSearch& job, const Prefixes& prefixes)
      : prefixes_(prefixes),
        found_(job.found),
        reach_(Reach(job.squared_radius)),
        lists_(kLists * found_.slots),
        indices_(lists_.size() * kLanes),
        distances_(indices_.size()) {}

  // Answers the queries from `position` on. The one with id 0 is `first_query` of the whole batch.
  void Search(const KdTree& queries, int64_t position, int64_t first_query) {
    const int32_t* ids = &queries.ids[position];
    x_ = hn::Load(kFloats, &queries.x[position]);
    y_ = hn::Load(kFloats, &queries.y[position]);
    z_ = hn::Load(kFloats, &queries.z[position]);
    const Keys empty{Empty(), hn::Zero(kInts)};
    const PackedKeys packed = PackedKeys::Pack(empty);
    for (PackedKeys& slot : lists_) slot = packed;
    for (Keys& worst : worst_) worst = empty;
    offered_ = hn::Zero(kInts);
    Prefetch(ids, first_query);
    searched_ = 0;
    for (size_t i = first_prefix_; i < prefixes_.size(); searched_ = prefixes_[i++].end) {
      tree_ = &prefixes_[i].tree;
      const KdTree::Node& root = tree_->nodes[1];
      if (!hn::AllFalse(kInts, Wanting(root, DistanceTo(root)))) Visit(1);
    }
    first_prefix_ = ShortestUsefulPrefix();
    Write(ids, first_query);
  }

 private:
  static constexpr int kLists = kByOctant ? kOctants : 1;
  // How many candidates go through a list in one pass.
  static constexpr int kAtOnce = 4;

  struct Candidate {
    Keys keys;
    Ints octant;
  };

  // The lowest bits of a distance that is out of reach.
  static int32_t Reach(std::optional<float> squared_radius) {
    if (!squared_radius) return PackedKeys::kEmpty;
    return *squared_radius > 0 ? hwy::BitCastScalar<int32_t>(*squared_radius) : 0;
  }

  // One that filled a fair share of this packet's lists is likely to do so for the next packet.
  size_t ShortestUsefulPrefix() const {
    size_t prefix = prefixes_.size() - 1;
    for (; prefix > 0; --prefix) {
      const Ints end = hn::Set(kInts, prefixes_[prefix - 1].end);
      int filled = 0;
      for (const Keys& worst : worst_) filled += hn::CountTrue(kInts, hn::Lt(worst.major, end));
      if (4 * filled < kLists * kLanes) break;
    }
    return prefix;
  }

  static HWY_INLINE Keys KeysOf(Ints distance, int32_t id) {
    const Ints ids = hn::Set(kInts, id);
    return kOrder == Order::kDistance ? Keys{distance, ids} : Keys{ids, distance};
  }

  static HWY_INLINE Ints Bits(Floats dx, Floats dy, Floats dz) {
    return hn::BitCast(kInts, SquaredLength(dx, dy, dz));
  }

  static HWY_INLINE Floats Offset(float to, Floats from) {
    return hn::Sub(hn::Set(kFloats, to), from);
  }

  static HWY_INLINE Lanes Positive(Floats offset) {
    return hn::RebindMask(kInts, hn::Gt(offset, hn::Zero(kFloats)));
  }

  HWY_INLINE Ints DistanceTo(const KdTree::Node& node) const {
    const auto gap = [](float low, float high, Floats at) HWY_ATTR {
      return OffsetTo(hn::Set(kFloats, low), hn::Set(kFloats, high), at);
    };
    return Bits(gap(node.low.x, node.high.x, x_), gap(node.low.y, node.high.y, y_),
                gap(node.low.z, node.high.z, z_));
  }

  static HWY_INLINE Lanes Below(Keys a, Keys b) {
    if (kOrder == Order::kIndex) return hn::Lt(a.major, b.major);  // No two points share an index.
    return hn::Or(hn::Lt(a.major, b.major),
                  hn::And(hn::Eq(a.major, b.major), hn::Lt(a.minor, b.minor)));
  }

  // The lanes whose lists a node could improve.
  HWY_INLINE Lanes Wanting(const KdTree::Node& node, Ints distance) const {
    const Keys best = KeysOf(distance, std::max(node.lowest_id, searched_));
    const bool empty = node.lowest_id == KdTree::kNoPoint;
    const Lanes in_reach = hn::Lt(distance, hn::Set(kInts, empty ? 0 : reach_));
    if (!kByOctant) return hn::And(in_reach, Below(best, worst_[0]));
    if (hn::AllFalse(kInts, in_reach)) return in_reach;

    const Floats low[] = {Offset(node.low.x, x_), Offset(node.low.y, y_), Offset(node.low.z, z_)};
    const Floats high[] = {Offset(node.high.x, x_), Offset(node.high.y, y_),
                           Offset(node.high.z, z_)};
    Lanes improved[kLists];
    for (int o = 0; o < kLists; ++o) improved[o] = Below(best, worst_[o]);
    // Axis by axis, keep the octants on the sides that the box touches.
    for (int axis = 0, half = kLists / 2; half > 0; ++axis, half /= 2) {
      for (int o = 0; o < half; ++o) {
        improved[o] = hn::Or(hn::AndNot(Positive(low[axis]), improved[o]),
                             hn::And(Positive(high[axis]), improved[o + half]));
      }
    }
    // Copies of the centre are no hits, however many there are.
    const auto farthest = [&](int axis)
                              HWY_ATTR { return hn::Max(hn::Neg(low[axis]), high[axis]); };
    const Lanes apart = hn::Gt(Bits(farthest(0), farthest(1), farthest(2)), hn::Zero(kInts));
    return hn::And(hn::And(in_reach, apart), improved[0]);
  }

  void Visit(int64_t node) {
    while (node < tree_->first_leaf) {
      const KdTree::Node* children = &tree_->nodes[2 * node];
      const Ints distances[] = {DistanceTo(children[0]), DistanceTo(children[1])};
      const Lanes left = Wanting(children[0], distances[0]);
      const Lanes right = Wanting(children[1], distances[1]);
      if (hn::AllFalse(kInts, left) || hn::AllFalse(kInts, right)) {
        if (hn::AllFalse(kInts, hn::Or(left, right))) return;
        node = 2 * node + hn::AllFalse(kInts, left);
        continue;
      }
      // The more promising child goes first, and may leave nothing to find in the other.
      int64_t lead = 0;
      if (kOrder == Order::kDistance) {
        lead += hn::CountTrue(kInts, hn::And(right, hn::Lt(distances[1], distances[0])));
        lead -= hn::CountTrue(kInts, hn::And(left, hn::Lt(distances[0], distances[1])));
      }
      const int first = 2 * lead + (children[1].lowest_id < children[0].lowest_id) > 0;
      Visit(2 * node + first);
      if (hn::AllFalse(kInts, Wanting(children[!first], distances[!first]))) return;
      node = 2 * node + !first;
    }
    Scan(node);
  }

  void Scan(int64_t leaf) {
    const int64_t begin = (leaf - tree_->first_leaf) * kLeafSize;
    const float *xs = &tree_->x[begin], *ys = &tree_->y[begin], *zs = &tree_->z[begin];
    const int32_t* ids = &tree_->ids[begin];
    const Floats x = x_, y = y_, z = z_;
    const Ints reach = hn::Set(kInts, reach_), one = hn::Set(kInts, 1);
    Ints offered = offered_, limits[kLists];
    for (int o = 0; o < kLists; ++o) limits[o] = worst_[o].major;

    Candidate candidates[kLeafSize + kAtOnce];
    int count = 0;
    for (int i = 0, size = tree_->nodes[leaf].size; i < size; ++i) {
      if (kOrder == Order::kIndex && ids[i] < searched_) continue;
      const Floats offsets[] = {Offset(xs[i], x), Offset(ys[i], y), Offset(zs[i], z)};
      const Ints distance = Bits(offsets[0], offsets[1], offsets[2]);
      Keys keys = KeysOf(distance, ids[i]);
      Lanes hit = hn::Lt(distance, reach);
      Ints limit[kLists], octant = hn::Zero(kInts);
      for (int o = 0; o < kLists; ++o) limit[o] = limits[o];
      for (int axis = 0, half = kLists / 2; half > 0; ++axis, half /= 2) {
        const Lanes positive = Positive(offsets[axis]);
        for (int o = 0; o < half; ++o)
          limit[o] = hn::IfThenElse(positive, limit[o + half], limit[o]);
        octant = hn::MaskedAddOr(octant, positive, octant, hn::Set(kInts, half));
      }
      if (kByOctant) hit = hn::And(hit, hn::Gt(distance, hn::Zero(kInts)));
      hit = hn::AndNot(hn::Gt(keys.major, limit[0]), hit);
      candidates[count].keys = {hn::IfThenElse(hit, keys.major, Empty()), keys.minor};
      if (kByOctant) candidates[count].octant = octant;
      offered = hn::MaskedAddOr(offered, hit, offered, one);
      count += !hn::AllFalse(kInts, hit);
    }
    if (count == 0) return;
    offered_ = offered;
    for (int i = 0; i < kAtOnce; ++i) candidates[count + i] = {{Empty(), one}, one};
    Insert(candidates, count);
  }

  HWY_INLINE void Insert(const Candidate* candidates, int count) {
    const int32_t slots = found_.slots;
    const int32_t in_use = std::min(slots, hn::ReduceMax(kInts, offered_));
    for (int o = 0; o < kLists; ++o) {
      PackedKeys* const list = &lists_[o * slots];
      for (int first = 0; first < count; first += kAtOnce) {
        PackedKeys sinking[kAtOnce];
        for (int i = 0; i < kAtOnce; ++i) {
          Keys keys = candidates[first + i].keys;
          if (kByOctant) {
            const Lanes here = hn::Eq(candidates[first + i].octant, hn::Set(kInts, o));
            keys.major = hn::IfThenElse(here, keys.major, Empty());
          }
          sinking[i] = PackedKeys::Pack(keys);
        }
        for (int32_t slot = 0; slot < in_use; ++slot) {
          PackedKeys held = list[slot];
          for (int i = 0; i < kAtOnce; ++i) held.KeepLower(sinking[i]);
          list[slot] = held;
        }
      }
      worst_[o] = list[slots - 1].Unpack();
    }
  }

  // The rows of nearby queries lie far apart, so they are fetched while the search runs.
  HWY_INLINE void Prefetch(const int32_t* ids, int64_t first_query) const {
    const int64_t width = lists_.size();
    for (int lane = 0; lane < kLanes && ids[lane] != KdTree::kNoPoint; ++lane) {
      const int64_t query = first_query + ids[lane];
      hwy::Prefetch(found_.counts + query * kLists);
      for (int64_t i = query * width; i < (query + 1) * width; i += 16) {
        hwy::Prefetch(found_.indices + i);
        hwy::Prefetch(found_.squared_distances + i);
      }
    }
  }

  void Write(const int32_t* ids, int64_t first_query) {
    const int64_t slots = found_.slots, width = lists_.size();
    int32_t* const indices = indices_.data();
    float* const distances = distances_.data();
    HWY_ALIGN int32_t counts[kLists * kLanes];
    for (int o = 0; o < kLists; ++o) {
      Ints count = hn::Zero(kInts), filler_distance = hn::Zero(kInts);
      Ints filler = kByOctant ? hn::Load(kInts, ids) : hn::Zero(kInts);
      for (int64_t slot = o * slots; slot < (o + 1) * slots; ++slot) {
        const Keys keys = lists_[slot].Unpack();
        const Lanes hit = hn::Lt(keys.major, Empty());
        const bool by_index = kOrder == Order::kIndex;
        const Ints index = hn::IfThenElse(hit, by_index ? keys.major : keys.minor, filler);
        const Ints bits = hn::IfThenElse(hit, by_index ? keys.minor : keys.major, filler_distance);
        if (!kByOctant && slot == 0) filler = index, filler_distance = bits;
        hn::Store(index, kInts, indices + slot * kLanes);
        hn::Store(hn::BitCast(kFloats, bits), kFloats, distances + slot * kLanes);
        count = hn::Sub(count, hn::VecFromMask(kInts, hit));
      }
      hn::Store(count, kInts, counts + o * kLanes);
    }
    for (int lane = 0; lane < kLanes && ids[lane] != KdTree::kNoPoint; ++lane) {
      const int64_t query = first_query + ids[lane];
      for (int o = 0; o < kLists; ++o)
        found_.counts[query * kLists + o] = counts[o * kLanes + lane];
      int32_t* const row = found_.indices + query * width;
      float* const distance_row = found_.squared_distances + query * width;
      for (int64_t slot = 0; slot < width; ++slot) {
        row[slot] = indices[slot * kLanes + lane];
        distance_row[slot] = distances[slot * kLanes + lane];
      }
    }
  }

  const Prefixes& prefixes_;
  const Neighbors found_;
  const int32_t reach_;
  Buffer<PackedKeys> lists_;  // [kLists, slots]
  Buffer<int32_t> indices_;   // [kLists, slots, kLanes]
  Buffer<float> distances_;   // the same
  size_t first_prefix_ = 0;

  // The packet under way.
  const KdTree* tree_;
  int32_t searched_;  // Lower indices were in an earlier prefix.
  Floats x_, y_, z_;
  Keys worst_[kLists];  // Each list's last slot.
  Ints offered_;        // No list of a lane holds more hits than this.
};

template <Order kOrder, bool kByOctant>
void SearchPackets(const TreeSearch& job, const Prefixes& prefixes, const KdTree& queries,
                   int64_t first_query, const Threads& threads) {
  const Blocks blocks{queries.leaves * kLeafSize, 128};
  threads.Share(blocks.count(), [&](Tasks& tasks) HWY_ATTR {
    PacketSearcher<kOrder, kByOctant> searcher(job, prefixes);
    for (int64_t task; tasks.Next(task);) {
      for (int64_t i = blocks[task].begin; i < blocks[task].end; i += kLanes) {
        searcher.Search(queries, i, first_query);
      }
    }
  });
}

// Answers the queries in `span` of a cloud, whose real ones are in `queries`.
void Answer(const TreeSearch& job, const Prefixes& prefixes, const KdTree& queries, int64_t cloud,
            Span span, const Threads& threads) {
  constexpr decltype(&SearchPackets<Order::kIndex, false>) kSearches[2][2] = {
      {SearchPackets<Order::kDistance, false>, SearchPackets<Order::kDistance, true>},
      {SearchPackets<Order::kIndex, false>, SearchPackets<Order::kIndex, true>}};
  const int64_t first = cloud * job.queries.size;
  kSearches[job.order == Order::kIndex][job.by_octant](job, prefixes, queries, first + span.begin,
                                                       threads);
  if (queries.size == span.size()) return;
  for (int32_t index = span.begin; index < span.end; ++index) {
    if (job.queries.IsReal(cloud, index)) continue;
    const int rows = job.by_octant ? kOctants : 1;
    for (int row = 0; row < rows; ++row) {
      job.found.FillWith((first + index) * rows + row, 0, job.by_octant ? index : 0);
    }
  }
}

void SearchCloud(const TreeSearch& job, int64_t cloud, const Threads& threads) {
  const Clouds &points = job.points, &queries = job.queries;
  const Prefixes prefixes = BuildPrefixes(job, cloud, threads);
  const KdTree& tree = prefixes.back().tree;
  if (queries.xyz == points.xyz && queries.size == points.size &&
      queries.Length(cloud) == points.Length(cloud)) {
    return Answer(job, prefixes, tree, cloud, {0, queries.size}, threads);
  }
  // Other queries get a tree of their own, to form packets. A packet gains little from being far
  // smaller than a leaf, so a multitude is taken in chunks, which stay in cache.
  const Blocks chunks{queries.size, std::max<int64_t>(1 << 15, int64_t{2} * tree.size)};
  threads.Divide(chunks.count(), [&](int64_t chunk, const Threads& own) {
    const Span span = chunks[chunk];
    KdTree packets;
    Run(BuildTree{Excerpt(queries, cloud, span.begin, span.end), &packets}, own);
    Answer(job, prefixes, packets, cloud, span, own);
  });
}

}  // namespace

void Compute(const TreeSearch& job, const Threads& threads) {
  const auto search = [&](int64_t cloud, const Threads& own) { SearchCloud(job, cloud, own); };
  // Waking many threads for each of several small clouds costs more than leaving some idle.
  if (job.points.batch <= 2 || job.queries.size > 8192)
    return threads.Divide(job.points.batch, search);
  threads.ForEach(job.points.batch, [&](int64_t cloud) { search(cloud, OneThread()); });
}

}  // namespace tfpoint::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
TFPOINT_DISPATCH(TreeSearch)

// Costs are in distances measured by brute force, and were fitted to timings.
bool tfpoint::cpu::TreeSearch::Pays() const {
  const double size = points.size, asked = queries.size;
  const double slots = double(found.slots) * (by_octant ? kOctants : 1);
  if (size > HWY_NAMESPACE::PackedKeys::kEmpty) return false;
  if (order == Order::kIndex) {
    // Brute force stops early in a full ball, but seldom finds all eight octants full.
    const double a_query = slots * (32 + slots / 2) + (by_octant ? 0 : 1536);
    return asked * (size - a_query) > 150 * size;
  }
  // Here brute force pays for ranking, which is dearer than all but very long lists.
  return asked * (size + 400) > 200 * size && slots * (slots - 1024) < 4 * size;
}
#endif
