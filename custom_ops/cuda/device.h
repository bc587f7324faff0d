// Checked launches, and the warp operations that the kernels share.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <string>

#include "cuda/kernels.h"

namespace tfpoint::cuda {

constexpr int kWarpSize = 32;
constexpr unsigned kAllLanes = 0xFFFFFFFF;

inline void Check(cudaError_t error) {
  if (error == cudaSuccess) return;
  cudaGetLastError();  // Otherwise the next call would report it again.
  throw std::runtime_error(std::string("A CUDA call failed: ") + cudaGetErrorString(error) + ".");
}

struct Grid {
  int64_t blocks;
  int threads;
  bool cooperative = false;  // all blocks run at once, and may wait for each other
};

template <class... Parameters, class... Arguments>
void Launch(void (*kernel)(Parameters...), Grid grid, const Stream& stream,
            Arguments... arguments) {
  if (grid.blocks == 0) return;
  if (grid.blocks > INT32_MAX) throw std::invalid_argument("The input is too large for the GPU.");
  cudaLaunchAttribute cooperative{};
  cooperative.id = cudaLaunchAttributeCooperative;
  cooperative.val.cooperative = 1;
  cudaLaunchConfig_t config{};
  config.gridDim.x = grid.blocks, config.gridDim.y = config.gridDim.z = 1;
  config.blockDim.x = grid.threads, config.blockDim.y = config.blockDim.z = 1;
  config.stream = static_cast<cudaStream_t>(stream.handle());
  config.attrs = &cooperative;
  config.numAttrs = grid.cooperative;
  Check(cudaLaunchKernelEx(&config, kernel, arguments...));
}

// A grid with a thread for each item, which finds its own by GlobalThread.
inline Grid ThreadEach(int64_t items) { return {CeilDiv(items, 256), 256}; }

template <class T>
void FillBytes(T* data, int64_t count, int byte, const Stream& stream) {
  if (count == 0) return;
  Check(cudaMemsetAsync(data, byte, count * sizeof(T), static_cast<cudaStream_t>(stream.handle())));
}

inline int DeviceAttribute(cudaDeviceAttr attribute) {
  int device, value;
  Check(cudaGetDevice(&device));
  Check(cudaDeviceGetAttribute(&value, attribute, device));
  return value;
}

__device__ inline int64_t GlobalThread() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ inline int Lane() { return threadIdx.x % kWarpSize; }
__device__ inline int Warp() { return threadIdx.x / kWarpSize; }
__device__ inline unsigned LanesBelow() { return (1u << Lane()) - 1; }
__device__ inline unsigned Ballot(bool vote) { return __ballot_sync(kAllLanes, vote); }
__device__ inline int LowestLane(unsigned lanes) { return __ffs(lanes) - 1; }

template <class T>
__device__ T FromLane(T value, int lane) {
  return __shfl_sync(kAllLanes, value, lane);
}

// A score above an index, so that one comparison ranks by score and breaks a tie by index.
using Key = unsigned long long;

__device__ inline Key MakeKey(uint32_t high, uint32_t low) { return Key{high} << 32 | low; }
__device__ inline uint32_t High(Key key) { return key >> 32; }
__device__ inline uint32_t Low(Key key) { return static_cast<uint32_t>(key); }

// For rankings from the largest down: the lower index gets the larger key.
__device__ inline Key DescendingKey(uint32_t score, int32_t index) {
  return MakeKey(score, ~index);
}
__device__ inline int32_t DescendingIndex(Key key) { return ~Low(key); }

__device__ inline Key WarpMax(Key key) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
  for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
    key = max(key, __shfl_xor_sync(kAllLanes, key, distance));
  }
  return key;
#else
  const uint32_t high = __reduce_max_sync(kAllLanes, High(key));
  return MakeKey(high, __reduce_max_sync(kAllLanes, High(key) == high ? Low(key) : 0u));
#endif
}

}  // namespace tfpoint::cuda
