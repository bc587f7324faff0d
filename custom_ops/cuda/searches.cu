// The neighbour searches.
//
// A warp takes one query and tests 32 points at a time, in index order, so that one cloud fills the
// GPU as well as a batch does. The warps of a block share each tile of the cloud in shared memory.
#include "cuda/device.h"

namespace tfpoint::cuda {
namespace {

constexpr int kQueriesPerBlock = 16;
constexpr int kThreads = kQueriesPerBlock * kWarpSize;
constexpr int kTileSize = 1024;

Grid WarpEach(const Clouds& queries) {
  return {queries.batch * CeilDiv(queries.size, kQueriesPerBlock), kThreads};
}

// This warp's query. The last block of a cloud has warps whose query does not exist.
struct Query {
  int64_t cloud, row;
  int32_t index;
  bool exists, real;
  Point point;

  __device__ explicit Query(const Clouds& queries) {
    const unsigned blocks = CeilDiv(queries.size, kQueriesPerBlock);
    cloud = blockIdx.x / blocks;
    index = blockIdx.x % blocks * kQueriesPerBlock + Warp();
    row = cloud * queries.size + index;
    exists = index < queries.size;
    real = queries.IsReal(cloud, index);
    point = real ? queries.At(cloud, index) : Point{};
  }
};

// Calls visit(index, point, d²) on each lane, for 32 points at a time, until it returns true, which
// the lanes must agree on. Padding has a distance of NaN. Every thread of the block must call this.
template <class Visit>
__device__ void Scan(const Clouds& clouds, const Query& query, Visit visit) {
  __shared__ Point tile[kTileSize];  // a stride of three words meets no bank conflict
  const int32_t length = clouds.Length(query.cloud);
  bool done = !query.real;
  for (int32_t first = 0; first < length; first += kTileSize) {
    // This barrier also keeps the tile until every warp has read it.
    if (__syncthreads_and(done)) break;
    for (int i = threadIdx.x; i < kTileSize; i += kThreads) {
      const bool real = clouds.IsReal(query.cloud, first + i);
      tile[i] = real ? clouds.At(query.cloud, first + i) : Point{NAN, NAN, NAN};
    }
    __syncthreads();
    const int count = min(length - first, kTileSize);
    for (int i = 0; i < count && !done; i += kWarpSize) {
      const Point point = tile[i + Lane()];
      done = visit(first + i + Lane(), point, SquaredDistance(point, query.point));
    }
  }
}

// Lane i holds the i-th nearest point so far. Each scan yields 32 more of the k.
__global__ void __launch_bounds__(kThreads) KnnKernel(Knn job) {
  // A distance's bits sort as it does. This is above infinity's and below NaN's.
  const Key vacant = MakeKey(__float_as_uint(INFINITY) + 1, 0);
  const Query query(job.queries);
  Key lowest_left = 0;
  int32_t count = 0;
  for (int32_t first = 0; first < min(job.found.slots, job.points.size); first += kWarpSize) {
    const int wanted = min(job.found.slots - first, kWarpSize);
    Key mine = vacant, worst = vacant;
    Scan(job.points, query, [&](int32_t index, Point, float squared_distance) {
      const Key key = MakeKey(__float_as_uint(squared_distance), index);
      unsigned entering = Ballot(key < worst && key >= lowest_left);
      while (entering) {
        const Key entry = FromLane(key, LowestLane(entering));
        const Key before = __shfl_up_sync(kAllLanes, mine, 1);
        if (entry < mine) mine = Lane() > 0 && entry < before ? before : entry;
        worst = FromLane(mine, wanted - 1);
        entering &= (entering - 1) & Ballot(key < worst);
      }
      return false;
    });
    const bool hit = Lane() < wanted && mine < vacant;
    if (hit) job.found.Set(query.row, first + Lane(), Low(mine), __uint_as_float(High(mine)));
    count += __popc(Ballot(hit));
    lowest_left = worst + 1;
  }
  __syncwarp();
  if (query.exists) job.found.FillWithFirst(query.row, count, {Lane(), kWarpSize});
}

__global__ void __launch_bounds__(kThreads) BallKernel(BallQuery job) {
  const Query query(job.queries);
  const int32_t slots = job.found.slots;
  int32_t count = 0;
  Scan(job.points, query, [&](int32_t index, Point, float squared_distance) {
    const bool hit = squared_distance < job.squared_radius;
    const unsigned hits = Ballot(hit);
    const int32_t slot = count + __popc(hits & LanesBelow());
    if (hit && slot < slots) job.found.Set(query.row, slot, index, squared_distance);
    count = min(count + __popc(hits), slots);
    return count == slots;
  });
  __syncwarp();
  if (query.exists) job.found.FillWithFirst(query.row, count, {Lane(), kWarpSize});
}

// Lane o keeps the count of octant o and, when the nearest are wanted, its row.
template <bool kNearest>
__global__ void __launch_bounds__(kThreads) OctantKernel(OctantSearch job) {
  const Query query(job.points);
  const int32_t slots = job.found.slots;
  const int64_t own_row = query.row * kOctants + Lane();
  int32_t count = 0;
  float limit = job.squared_radius;  // a point must be nearer than this to enter the lane's octant
  Scan(job.points, query, [&](int32_t index, Point point, float squared_distance) {
    const bool inside = squared_distance > 0 && squared_distance < job.squared_radius;
    const unsigned hits = Ballot(inside);
    if (hits == 0) return false;
    const int octant = Octant(point, query.point);
    if constexpr (kNearest) {
      const float octant_limit = FromLane(limit, octant);
      for (unsigned left = Ballot(inside && squared_distance < octant_limit); left;
           left &= left - 1) {
        const int from = LowestLane(left);
        const float distance = FromLane(squared_distance, from);
        if (Lane() != FromLane(octant, from)) continue;
        count = job.found.InsertByDistance(own_row, count, index - Lane() + from, distance);
        if (count == slots) limit = job.found.squared_distances[own_row * slots + slots - 1];
      }
      return false;
    } else {
      const unsigned x = Ballot(octant & 4), y = Ballot(octant & 2), z = Ballot(octant & 1);
      const auto hits_in = [&](int o) {
        return hits & (o & 4 ? x : ~x) & (o & 2 ? y : ~y) & (o & 1 ? z : ~z);
      };
      const int32_t slot = FromLane(count, octant) + __popc(hits_in(octant) & LanesBelow());
      if (inside && slot < slots)
        job.found.Set(query.row * kOctants + octant, slot, index, squared_distance);
      count = min(count + __popc(hits_in(Lane() % kOctants)), slots);
      return Ballot(count < slots) == 0;
    }
  });
  if (query.exists && Lane() < kOctants) job.found.FillWith(own_row, count, query.index);
}

}  // namespace

void Run(const Knn& job, Stream& stream) { Launch(KnnKernel, WarpEach(job.queries), stream, job); }

void Run(const BallQuery& job, Stream& stream) {
  Launch(BallKernel, WarpEach(job.queries), stream, job);
}

void Run(const OctantSearch& job, Stream& stream) {
  Launch(job.nearest ? OctantKernel<true> : OctantKernel<false>, WarpEach(job.points), stream, job);
}

}  // namespace tfpoint::cuda
