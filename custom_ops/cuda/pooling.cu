// The k largest values of each channel, four at a time.
//
// A thread takes one channel, so reads are coalesced. To fill the GPU with one large cloud, the
// points are cut into chunks: a first kernel ranks each chunk, and a second merges their leaders.
#include "cuda/device.h"

namespace tfpoint::cuda {
namespace {

constexpr int kPlaces = 4;

// Sorts as the value does, with NaN as infinity. It is never 0, which marks a vacant place.
__device__ Key ValueKey(float value, int32_t point) {
  const uint32_t bits = value == 0 ? 0 : __float_as_uint(value != value ? INFINITY : value);
  return DescendingKey(bits >> 31 ? ~bits : bits | 1u << 31, point);
}

struct Leaders {
  Key keys[kPlaces] = {};

  __device__ void Enter(Key key) {
    if (key <= keys[kPlaces - 1]) return;
#pragma unroll
    for (int place = 0; place < kPlaces; ++place) {
      const Key holder = keys[place];
      keys[place] = max(holder, key);
      key = min(holder, key);
    }
  }
};

struct Round {
  int32_t first_place, chunks, chunk_size;
  Key* leaders;  // [batch, chunks, kPlaces, channels]
};

__global__ void RankChunksKernel(TopKPool job, Round round) {
  const int64_t channels = job.shape.channels, c = GlobalThread() % channels;
  const int64_t task = GlobalThread() / channels, cloud = task / round.chunks;
  if (cloud >= job.shape.batch) return;
  Key ceiling = ~Key{0};
  if (round.first_place > 0) {
    const int64_t last = (cloud * job.shape.k + round.first_place - 1) * channels + c;
    ceiling = ValueKey(job.values[last], job.indices[last]);
  }
  const int64_t begin = task % round.chunks * round.chunk_size;
  const int64_t length = RealLength(job.lengths, cloud, job.shape.points);
  const int64_t end = min(begin + round.chunk_size, length);
  Leaders leaders;
#pragma unroll 4
  for (int64_t point = begin; point < end; ++point) {
    const Key key =
        ValueKey(job.features[(cloud * job.shape.points + point) * channels + c], point);
    if (key < ceiling) leaders.Enter(key);
  }
#pragma unroll
  for (int place = 0; place < kPlaces; ++place) {
    round.leaders[(task * kPlaces + place) * channels + c] = leaders.keys[place];
  }
}

__global__ void MergeChunksKernel(TopKPool job, Round round) {
  const int64_t channels = job.shape.channels, c = GlobalThread() % channels;
  const int64_t cloud = GlobalThread() / channels, candidates = round.chunks * kPlaces;
  if (cloud >= job.shape.batch) return;
  Leaders leaders;
#pragma unroll 4
  for (int64_t i = 0; i < candidates; ++i)
    leaders.Enter(round.leaders[(cloud * candidates + i) * channels + c]);
#pragma unroll
  for (int i = 0; i < kPlaces; ++i) {
    const int32_t place = round.first_place + i;
    if (place >= job.shape.k) break;
    const int64_t out = (cloud * job.shape.k + place) * channels + c;
    int32_t point = DescendingIndex(leaders.keys[i]);  // -1 for a vacant place
    if (point < 0 && place > 0) point = job.indices[out - channels];
    job.indices[out] = point;
    job.values[out] =
        point < 0 ? 0 : job.features[(cloud * job.shape.points + point) * channels + c];
  }
}

// A thread owns its channel of a cloud, so it needs no atomic addition.
__global__ void PoolGradKernel(TopKPoolGrad job) {
  const int64_t channels = job.shape.channels, c = GlobalThread() % channels;
  const int64_t cloud = GlobalThread() / channels;
  if (cloud >= job.shape.batch) return;
  for (int64_t row = cloud * job.shape.k; row < (cloud + 1) * job.shape.k; ++row) {
    const int32_t point = job.indices[row * channels + c];
    if (point < 0 || point >= job.shape.points) continue;
    job.features_grad[(cloud * job.shape.points + point) * channels + c] +=
        job.values_grad[row * channels + c];
  }
}

}  // namespace

void Run(const TopKPool& job, Stream& stream) {
  const int64_t columns = job.shape.batch * job.shape.channels;
  // This many chunks give the threads of both kernels equal work.
  const int32_t chunks = std::ceil(std::sqrt(double(job.shape.points) / kPlaces));
  Round round{0, chunks, int32_t(CeilDiv(job.shape.points, chunks)),
              stream.Scratch<Key>(columns * chunks * kPlaces)};
  for (; round.first_place < job.shape.k; round.first_place += kPlaces) {
    Launch(RankChunksKernel, ThreadEach(columns * chunks), stream, job, round);
    Launch(MergeChunksKernel, ThreadEach(columns), stream, job, round);
  }
}

void Run(const TopKPoolGrad& job, Stream& stream) {
  const int64_t columns = job.shape.batch * job.shape.channels;
  FillBytes(job.features_grad, columns * job.shape.points, 0, stream);
  Launch(PoolGradKernel, ThreadEach(columns), stream, job);
}

}  // namespace tfpoint::cuda
