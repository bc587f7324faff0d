// Lends TensorFlow's stream and allocator to the CUDA kernels, if the build has them.
#pragma once

#include "ops/glue.h"

#ifdef TFPOINT_WITH_CUDA

#include <vector>

#include "cuda/kernels.h"
#include "tensorflow/core/util/determinism.h"
#include "xla/stream_executor/stream.h"

namespace tfpoint {

class Gpu : public cuda::Stream {
 public:
  static constexpr bool kOnHost = false;

  explicit Gpu(tf::OpKernelContext* context) : context_(context) {}

  void* handle() const override {
    return context_->op_device_context()->stream()->platform_specific_handle().stream;
  }

  bool deterministic() const override { return tf::OpDeterminismRequired(); }

  template <class Job>
  void Run(const Job& job) {
    cuda::Run(job, *this);
  }

 private:
  // The memory may be freed before the kernels run: TensorFlow reuses it only later on this stream.
  void* Allocate(size_t bytes) override {
    tf::Tensor& tensor = scratch_.emplace_back();
    Call::ThrowIfFailed(
        context_->allocate_temp(tf::DT_UINT8, tf::TensorShape({int64_t(bytes)}), &tensor));
    return tensor.data();
  }

  tf::OpKernelContext* const context_;
  std::vector<tf::Tensor> scratch_;
};

}  // namespace tfpoint

// Registers both devices. After the job may come `.HostMemory(name)` for an input that is a size.
#define TFPOINT_KERNELS(Job, ...)                                                  \
  TFPOINT_CPU_KERNEL(Job);                                                         \
  REGISTER_KERNEL_BUILDER(Name("Tfpoint" #Job).Device(tf::DEVICE_GPU) __VA_ARGS__, \
                          JobKernel<Gpu, k##Job, Describe##Job>)

#else

#define TFPOINT_KERNELS(Job, ...) TFPOINT_CPU_KERNEL(Job)

#endif
