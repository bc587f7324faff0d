// The jobs that run on an NVIDIA GPU. Each queues its work on a stream and returns without waiting.
// A launch that fails throws std::runtime_error. This header needs none of CUDA's.
#pragma once

#include <cstddef>

#include "jobs.h"

namespace tfpoint::cuda {

// What the caller lends to a kernel.
class Stream {
 public:
  virtual ~Stream() = default;
  virtual void* handle() const = 0;  // a cudaStream_t
  virtual bool deterministic() const = 0;

  // Device memory that stays valid for the work that this job queues.
  template <class T>
  T* Scratch(int64_t count) {
    return count == 0 ? nullptr : static_cast<T*>(Allocate(count * sizeof(T)));
  }

 private:
  virtual void* Allocate(size_t bytes) = 0;
};

void Run(const FarthestPointSample&, Stream&);
void Run(const Knn&, Stream&);
void Run(const BallQuery&, Stream&);
void Run(const OctantSearch&, Stream&);
void Run(const Gather&, Stream&);  // An index out of range gives a row of NaN.
void Run(const GatherGrad&, Stream&);
void Run(const TopKPool&, Stream&);
void Run(const TopKPoolGrad&, Stream&);

}  // namespace tfpoint::cuda
