// Farthest point sampling.
//
// A team of threads takes a cloud: one block or, for few large clouds, several. Each thread keeps
// its points and their gaps to the sample in registers; only points past that use global memory.
#include <cooperative_groups.h>

#include "cuda/device.h"

namespace tfpoint::cuda {
namespace {

constexpr int kMostThreads = 1024;
constexpr int kMostHeld = 8;  // points in one thread's registers
constexpr int kTeamBlockThreads = 512;

// Below every distance: the gap of padding, and of a point that was taken.
constexpr float kTaken = -1;

struct Teams {
  int blocks;           // for each cloud
  int32_t spilled;      // points of each cloud that no register holds
  float* spilled_gaps;  // [batch, spilled]
  Key* block_keys;      // [2, all blocks], if a team has several
};

// Zero scores only what cannot be taken.
__device__ uint32_t GapScore(float gap) { return gap < 0 ? 0 : __float_as_uint(gap) + 1; }

// The largest key of the team. Steps use the two halves of each buffer in turn, so that one barrier
// a step is enough.
template <bool kSeveralBlocks>
__device__ Key TeamMax(Key key, const Teams& teams, int half) {
  __shared__ Key warp_keys[2][kMostThreads / kWarpSize];
  key = WarpMax(key);
  if (Lane() == 0) warp_keys[half][Warp()] = key;
  __syncthreads();
  key = WarpMax(Lane() * kWarpSize < int(blockDim.x) ? warp_keys[half][Lane()] : 0);
  if constexpr (kSeveralBlocks) {
    Key* keys = teams.block_keys + half * gridDim.x;
    if (threadIdx.x == 0) keys[blockIdx.x] = key;
    cooperative_groups::this_grid().sync();
    keys += blockIdx.x - blockIdx.x % teams.blocks;
    key = 0;
    for (int block = Lane(); block < teams.blocks; block += kWarpSize) key = max(key, keys[block]);
    key = WarpMax(key);
  }
  return key;
}

template <int kHeld, bool kSeveralBlocks>
__global__ void __launch_bounds__(kMostThreads) SampleKernel(FarthestPointSample job, Teams teams) {
  const Clouds& clouds = job.points;
  const int64_t cloud = blockIdx.x / teams.blocks;
  const int32_t team_size = teams.blocks * blockDim.x;
  const int32_t member = blockIdx.x % teams.blocks * blockDim.x + threadIdx.x;
  const int32_t start = job.starts ? job.starts[cloud] : 0;
  const int32_t first_spilled = kHeld * team_size;
  float* spilled_gaps = teams.spilled_gaps + cloud * teams.spilled;
  int32_t* indices = job.indices + cloud * job.num_samples;

  // The first sample is the first real point from `start` on, going round.
  Key best = 0;
  const auto open = [&](int32_t index) {
    if (!clouds.IsReal(cloud, index)) return kTaken;
    best = max(best, DescendingKey(index >= start ? 2 : 1, index));
    return INFINITY;
  };
  Point held[kHeld];
  float gaps[kHeld];
#pragma unroll
  for (int i = 0; i < kHeld; ++i) {
    gaps[i] = open(member + i * team_size);
    held[i] = gaps[i] < 0 ? Point{} : clouds.At(cloud, member + i * team_size);
  }
#pragma unroll 1
  for (int32_t i = member; i < teams.spilled; i += team_size)
    spilled_gaps[i] = open(first_spilled + i);

  // Every team takes every step, since the blocks of a grid all meet at its barrier.
  int32_t distinct = 0;
  for (int32_t step = 0; step < min(job.num_samples, clouds.size); ++step) {
    const Key winner = TeamMax<kSeveralBlocks>(best, teams, step % 2);
    if (High(winner) == 0) continue;
    const int32_t taken = DescendingIndex(winner);
    if (member == 0) indices[step] = taken;
    ++distinct;

    const Point sample = clouds.At(cloud, taken);
    float widest = kTaken;
    int32_t widest_index = 0;
    const auto narrow = [&](float& gap, Point point, int32_t index) {
      gap = index == taken ? kTaken : fminf(gap, SquaredDistance(point, sample));
      if (gap > widest) widest = gap, widest_index = index;  // strict, so the lower index wins
    };
#pragma unroll
    for (int i = 0; i < kHeld; ++i) narrow(gaps[i], held[i], member + i * team_size);
#pragma unroll 1
    for (int32_t i = member; i < teams.spilled; i += team_size) {
      narrow(spilled_gaps[i], clouds.At(cloud, first_spilled + i), first_spilled + i);
    }
    best = DescendingKey(GapScore(widest), widest_index);
  }

  __syncthreads();
  if (member >= int(blockDim.x)) return;
  for (int64_t step = int64_t{distinct} + member; step < job.num_samples; step += blockDim.x) {
    indices[step] = distinct == 0 ? 0 : indices[step % distinct];
  }
}

template <int kHeld, bool kSeveralBlocks>
void Sample(const FarthestPointSample& job, int blocks, int threads, Stream& stream) {
  const int64_t batch = job.points.batch;
  const int32_t spilled = std::max(job.points.size - kHeld * blocks * threads, 0);
  const Teams teams{blocks, spilled, stream.Scratch<float>(batch * spilled),
                    stream.Scratch<Key>(kSeveralBlocks ? 2 * batch * blocks : 0)};
  Launch(SampleKernel<kHeld, kSeveralBlocks>, {batch * blocks, threads, kSeveralBlocks}, stream,
         job, teams);
}

}  // namespace

void Run(const FarthestPointSample& job, Stream& stream) {
  const int64_t batch = job.points.batch, size = job.points.size;
  // A barrier across blocks is slow, so it is for clouds that one block's registers cannot hold.
  // One block to a multiprocessor is sure to fit.
  if (batch > 0 && size > kMostHeld * kMostThreads &&
      DeviceAttribute(cudaDevAttrCooperativeLaunch)) {
    const int64_t available = DeviceAttribute(cudaDevAttrMultiProcessorCount) / batch;
    const int blocks = std::min(available, CeilDiv(size, 4 * kTeamBlockThreads));
    const bool fits = size <= int64_t{kMostHeld} * kTeamBlockThreads * blocks;
    if (blocks > 1)
      return Sample<kMostHeld, true>(job, blocks, fits ? kTeamBlockThreads : kMostThreads, stream);
  }
  // A step's time is mostly latency, which fewer warps shorten.
  const auto threads = [&](int held) {
    return std::min<int64_t>(RoundUp(CeilDiv(size, held), kWarpSize), kMostThreads);
  };
  if (size <= 2048) return Sample<4, false>(job, 1, threads(4), stream);
  Sample<kMostHeld, false>(job, 1, threads(kMostHeld), stream);
}

}  // namespace tfpoint::cuda
