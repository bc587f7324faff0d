// What the fused ops share. They have CPU kernels only.
#pragma once

#include "ops/glue.h"

namespace tfpoint {

inline Port Like(const Port& port, const char* name) { return {name, port.axes}; }
inline Port PerChannel(const char* name) { return {name, {"C"}}; }

inline std::vector<Port> operator+(std::vector<Port> ports, const std::vector<Port>& more) {
  ports.insert(ports.end(), more.begin(), more.end());
  return ports;
}

using Ports = std::vector<Port>;

inline MomentsOutput AllocateMoments(Call& call) {
  return {call.Output("mean"), call.Output("variance")};
}

inline MomentsUpstream ReadUpstream(const Call& call) {
  return {call.Input("mean"), call.Input("mean_grad"), call.Input("variance_grad")};
}

constexpr char kBfloat16[] = "rounded: bool = false";
inline bool ReadBfloat16(const Call& call) { return call.Attribute<bool>("rounded"); }

// Every port of these ops is one float32 tensor, except the indices and the optional addend.
inline std::string Typed(const Port& port) {
  return port.name + (port.name == "indices" || port.name == "winners" ? ": int32" : ": float");
}

template <const Signature& kSignature>
tf::InitOnStartupMarker Register(const char* name, std::vector<const char*> attributes) {
  tf::register_op::OpDefBuilderWrapper op(name);
  for (const char* attribute : attributes) op.Attr(attribute);
  for (const Port& port : kSignature.inputs) {
    if (port.name == "addend") {
      op.Input("addend: has_addend * float").Attr("has_addend: int >= 0");
    } else {
      op.Input(Typed(port));
    }
  }
  for (const Port& port : kSignature.outputs) op.Output(Typed(port));
  return op.SetShapeFn(ShapesOf<kSignature>)();
}

#define TFPOINT_FUSED_OP(Job, ...)                                                               \
  [[maybe_unused]] const auto registered##Job = Register<k##Job>("Tfpoint" #Job, {__VA_ARGS__}); \
  TFPOINT_CPU_KERNEL(Job)

}  // namespace tfpoint
