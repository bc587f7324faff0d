// Stands in for CUDA, so that a C++ compiler can build the .cu files and tests can run them.
// It has just what the kernels use. See emulator.cc for how threads are run.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <functional>

#define __global__
#define __device__
#define __launch_bounds__(threads)
// Blocks run one after another, so they can share this. It is lost at a barrier across the grid.
#define __shared__ static

struct dim3 {
  unsigned x, y, z;
};
extern dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {

constexpr int kMultiprocessors = 6;

void RunGrid(unsigned blocks, unsigned threads, bool cooperative,
             const std::function<void()>& kernel);

// Each waits for its group, all of which must come from the same `line` of source.
const uint64_t* MeetWarp(unsigned lanes, uint64_t value, int line);  // returns every lane's value
bool MeetBlock(bool vote, int line);  // returns whether all voted yes
void MeetGrid();

template <class To, class From>
To Bits(From value) {
  To bits{};
  std::memcpy(&bits, &value, std::min(sizeof(To), sizeof(From)));
  return bits;
}

inline unsigned Lane() { return threadIdx.x % 32; }

}  // namespace emulator

using std::max;
using std::min;

inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __ffs(unsigned bits) { return __builtin_ffs(bits); }
inline unsigned __float_as_uint(float value) { return emulator::Bits<unsigned>(value); }
inline float __uint_as_float(unsigned bits) { return emulator::Bits<float>(bits); }
inline void atomicAdd(float* target, float value) { *target += value; }

inline void __syncthreads(int line = __builtin_LINE()) { emulator::MeetBlock(true, line); }
inline int __syncthreads_and(int vote, int line = __builtin_LINE()) {
  return emulator::MeetBlock(vote, line);
}
inline void __syncwarp(int line = __builtin_LINE()) { emulator::MeetWarp(~0u, 0, line); }

template <class T>
T __shfl_sync(unsigned lanes, T value, int from, int line = __builtin_LINE()) {
  return emulator::Bits<T>(
      emulator::MeetWarp(lanes, emulator::Bits<uint64_t>(value), line)[from & 31]);
}

template <class T>
T __shfl_up_sync(unsigned lanes, T value, unsigned by, int line = __builtin_LINE()) {
  return __shfl_sync(lanes, value, emulator::Lane() - (emulator::Lane() < by ? 0 : by), line);
}

template <class T>
T __shfl_xor_sync(unsigned lanes, T value, int flip, int line = __builtin_LINE()) {
  return __shfl_sync(lanes, value, emulator::Lane() ^ flip, line);
}

inline unsigned __match_any_sync(unsigned lanes, uint64_t value, int line = __builtin_LINE()) {
  const uint64_t* values = emulator::MeetWarp(lanes, value, line);
  unsigned same = 0;
  for (int lane = 0; lane < 32; ++lane) same |= unsigned{values[lane] == value} << lane;
  return same;
}

inline unsigned __ballot_sync(unsigned lanes, bool vote, int line = __builtin_LINE()) {
  const unsigned same = __match_any_sync(lanes, vote, line);
  return vote ? same : ~same;
}

inline unsigned __reduce_max_sync(unsigned lanes, unsigned value, int line = __builtin_LINE()) {
  const uint64_t* values = emulator::MeetWarp(lanes, value, line);
  return *std::max_element(values, values + 32);
}

using cudaStream_t = void*;
enum cudaError_t { cudaSuccess, cudaErrorInvalidConfiguration };
enum cudaDeviceAttr { cudaDevAttrMultiProcessorCount, cudaDevAttrCooperativeLaunch };
enum cudaLaunchAttributeID { cudaLaunchAttributeCooperative };

struct cudaLaunchAttribute {
  cudaLaunchAttributeID id;
  struct {
    int cooperative;
  } val;
};

struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  cudaStream_t stream;
  cudaLaunchAttribute* attrs;
  unsigned numAttrs;
};

inline cudaError_t cudaGetLastError() { return cudaSuccess; }
inline const char* cudaGetErrorString(cudaError_t) { return "invalid configuration"; }
inline cudaError_t cudaGetDevice(int* device) { return *device = 0, cudaSuccess; }

inline cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  *value = attribute == cudaDevAttrMultiProcessorCount ? emulator::kMultiprocessors : 1;
  return cudaSuccess;
}

inline cudaError_t cudaMemsetAsync(void* data, int byte, size_t size, cudaStream_t) {
  std::memset(data, byte, size);
  return cudaSuccess;
}

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               Arguments... arguments) {
  const unsigned blocks = config->gridDim.x, threads = config->blockDim.x;
  const bool cooperative = config->numAttrs > 0 && config->attrs->val.cooperative;
  if (blocks == 0 || threads == 0 || threads > 1024 || threads % 32 != 0 ||
      (cooperative && blocks > emulator::kMultiprocessors)) {
    return cudaErrorInvalidConfiguration;
  }
  emulator::RunGrid(blocks, threads, cooperative, [&] { kernel(arguments...); });
  return cudaSuccess;
}
