#include "ops/glue.h"

#include <algorithm>
#include <exception>
#include <memory>

#include "cpu/column.h"
#include "ops/team.h"
#include "tensorflow/core/util/work_sharder.h"

namespace tfpoint {
namespace {

struct StatusError {
  absl::Status status;
};

Shape ShapeOf(const tf::Tensor& tensor) {
  const auto sizes = tensor.shape().dim_sizes();
  return Shape(sizes.begin(), sizes.end());
}

void BindSizeInput(Axes& axes, const std::string& name, const tf::Tensor& tensor) {
  axes.Bind(Port{name, {}}, ShapeOf(tensor));
  axes.Bind(name, tensor.scalar<int32_t>()());
}

int OutputIndex(const Signature& signature, const std::string& name) {
  const auto named = [&](const Port& port) { return port.name == name; };
  return std::find_if(signature.outputs.begin(), signature.outputs.end(), named) -
         signature.outputs.begin();
}

}  // namespace

absl::Status Guarded(const std::function<void()>& work) {
  try {
    work();
    return absl::OkStatus();
  } catch (const StatusError& error) {
    return error.status;
  } catch (const std::invalid_argument& error) {
    return absl::InvalidArgumentError(error.what());
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("Out of memory for a tfpoint kernel's scratch space.");
  } catch (const std::exception& error) {
    return absl::InternalError(error.what());
  }
}

absl::Status InferShapes(const Signature& signature,
                         tf::shape_inference::InferenceContext* context) {
  return Guarded([&] {
    Axes axes;
    for (const std::string& name : signature.size_attributes) {
      int64_t size;
      Call::ThrowIfFailed(context->GetAttr(name, &size));
      axes.Bind(name, size);
    }
    // Size inputs come first, which gives them an index without a look at the lists' lengths.
    for (size_t i = 0; i < signature.size_inputs.size(); ++i) {
      const tf::Tensor* value = context->input_tensor(i);
      if (value) BindSizeInput(axes, signature.size_inputs[i], *value);
    }
    for (const Port& port : signature.inputs) {
      std::vector<tf::shape_inference::ShapeHandle> handles;
      Call::ThrowIfFailed(context->input(port.name, &handles));
      if (handles.empty() || !context->RankKnown(handles[0])) continue;
      Shape shape(context->Rank(handles[0]));
      for (size_t i = 0; i < shape.size(); ++i)
        shape[i] = context->Value(context->Dim(handles[0], i));
      axes.Bind(port, shape);
    }
    for (size_t i = 0; i < signature.outputs.size(); ++i) {
      const std::optional<Shape> shape = axes.Resolve(signature.outputs[i]);
      std::vector<tf::shape_inference::DimensionHandle> dims;
      for (int64_t size : shape.value_or(Shape())) dims.push_back(context->MakeDim(size));
      context->set_output(i, shape ? context->MakeShape(dims) : context->UnknownShape());
    }
  });
}

void Call::ThrowIfFailed(const absl::Status& status) {
  if (!status.ok()) throw StatusError{status};
}

Call::Call(const Signature& signature, tf::OpKernelContext* context, bool on_host)
    : signature_(signature), context_(context), on_host_(on_host) {
  for (const std::string& name : signature.size_attributes)
    axes_.Bind(name, Attribute<int64_t>(name.c_str()));
  for (const std::string& name : signature.size_inputs)
    BindSizeInput(axes_, name, *FindInput(name));
  for (const Port& port : signature.inputs) {
    if (const tf::Tensor* tensor = FindInput(port.name)) axes_.Bind(port, ShapeOf(*tensor));
  }
}

int Call::InputIndex(const std::string& name) const {
  int start, stop;
  ThrowIfFailed(context_->op_kernel().InputRange(name, &start, &stop));
  return start < stop ? start : -1;
}

const tf::Tensor* Call::FindInput(const std::string& name) const {
  const int index = InputIndex(name);
  return index < 0 ? nullptr : &context_->input(index);
}

const int32_t* Call::Indices(const std::string& name, int64_t limit, int32_t lowest) const {
  const int32_t* indices = Input<int32_t>(name);
  if (!on_host_ || indices == nullptr) return indices;
  const int32_t* end = indices + Elements(name);
  const uint32_t span = limit - lowest;
  const auto outside = [=](int32_t index) { return uint32_t(index) - uint32_t(lowest) >= span; };
  // Counting vectorises; searching does not.
  uint32_t any_outside = 0;
  for (const int32_t* index = indices; index != end; ++index) any_outside |= outside(*index);
  if (!any_outside) return indices;
  throw std::invalid_argument(name + " must be from " + std::to_string(lowest) + " to " +
                              std::to_string(limit - 1) + "; received " +
                              std::to_string(*std::find_if(indices, end, outside)) + ".");
}

tf::Tensor* Call::Allocate(const std::string& name, const std::string& reusing) {
  const int index = OutputIndex(signature_, name);
  tf::TensorShape shape;
  ThrowIfFailed(
      tf::TensorShape::BuildTensorShape(*axes_.Resolve(signature_.outputs[index]), &shape));
  const int reused = reusing.empty() ? -1 : InputIndex(reusing);
  tf::Tensor* output;
  ThrowIfFailed(reused < 0
                    ? context_->allocate_output(index, shape, &output)
                    : context_->forward_input_or_allocate_output({reused}, index, shape, &output));
  if (on_host_) cpu::AskForHugePages(output->data(), output->TotalBytes());
  return output;
}

void Call::PassOn(const std::string& input, const std::string& output) {
  context_->set_output(OutputIndex(signature_, output), *FindInput(input));
}

int Cpu::count() const { return context_->device()->tensorflow_cpu_worker_threads()->num_threads; }

void Cpu::RunCopies(int copies, const std::function<void()>& work) const {
  copies = std::min(copies, tf::GetPerThreadMaxParallelism());
  if (copies <= 1) return work();
  const auto team = std::make_shared<Team>(work);
  auto* pool = context_->device()->tensorflow_cpu_worker_threads()->workers;
  team->Lead([&] {
    for (int copy = 1; copy < copies; ++copy) pool->Schedule([team] { team->Help(); });
  });
}

}  // namespace tfpoint
