// Joins a job to TensorFlow. An op is a Signature and a function that describes its job; this file
// makes a shape function and a kernel for any device out of the two.
#pragma once

#include <stdexcept>

#include "cpu/kernels.h"
#include "ops/signature.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/shape_inference.h"

namespace tfpoint {

namespace tf = tensorflow;

absl::Status InferShapes(const Signature& signature,
                         tf::shape_inference::InferenceContext* context);

template <const Signature& kSignature>
absl::Status ShapesOf(tf::shape_inference::InferenceContext* context) {
  return InferShapes(kSignature, context);
}

// One run of an op, with its inputs' shapes checked. Every failure is an exception.
class Call {
 public:
  Call(const Signature& signature, tf::OpKernelContext* context, bool on_host);

  int64_t Size(const std::string& axis) const { return axes_[axis]; }
  int32_t Size32(const std::string& axis) const { return axes_[axis]; }
  int64_t Elements(const std::string& input) const { return FindInput(input)->NumElements(); }

  template <class T>
  T Attribute(const char* name) const {
    T value;
    ThrowIfFailed(tf::GetNodeAttr(context_->op_kernel().def(), name, &value));
    return value;
  }

  // Null for an optional input that was left out.
  template <class T = float>
  const T* Input(const std::string& name) const {
    const tf::Tensor* tensor = FindInput(name);
    return tensor ? static_cast<const T*>(tensor->data()) : nullptr;
  }

  // An int32 input with values in [lowest, limit). Only on the host can that be checked.
  const int32_t* Indices(const std::string& name, int64_t limit, int32_t lowest = 0) const;

  // `reusing` names an input whose memory the output takes over, if nothing else needs it.
  template <class T = float>
  T* Output(const std::string& name, const std::string& reusing = "") {
    return static_cast<T*>(Allocate(name, reusing)->data());
  }

  // Makes an input an output too, without a copy.
  void PassOn(const std::string& input, const std::string& output);

  static void ThrowIfFailed(const absl::Status& status);

 private:
  int InputIndex(const std::string& name) const;
  const tf::Tensor* FindInput(const std::string& name) const;
  tf::Tensor* Allocate(const std::string& name, const std::string& reusing);

  const Signature& signature_;
  tf::OpKernelContext* const context_;
  const bool on_host_;
  Axes axes_;
};

// Runs `work`, and turns an exception into a status.
absl::Status Guarded(const std::function<void()>& work);

// Lends TensorFlow's intra-op pool to the CPU kernels.
class Cpu : public cpu::Threads {
 public:
  static constexpr bool kOnHost = true;

  explicit Cpu(tf::OpKernelContext* context) : context_(context) {}
  int count() const override;

  template <class Job>
  void Run(const Job& job) const {
    cpu::Run(job, *this);
  }

 private:
  void RunCopies(int copies, const std::function<void()>& work) const override;

  tf::OpKernelContext* const context_;
};

template <class Device, const Signature& kSignature, auto kDescribe>
class JobKernel : public tf::OpKernel {
 public:
  using OpKernel::OpKernel;

  void Compute(tf::OpKernelContext* context) override {
    OP_REQUIRES_OK(context, Guarded([&] {
                     Call call(kSignature, context, Device::kOnHost);
                     Device(context).Run(kDescribe(call));
                   }));
  }
};

// Registers the op Tfpoint<Job>, given k<Job> and Describe<Job>.
#define TFPOINT_CPU_KERNEL(Job)                                        \
  REGISTER_KERNEL_BUILDER(Name("Tfpoint" #Job).Device(tf::DEVICE_CPU), \
                          JobKernel<Cpu, k##Job, Describe##Job>)

}  // namespace tfpoint
