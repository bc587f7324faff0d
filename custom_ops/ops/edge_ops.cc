// The ops on edges, under PSConv and the shared MLP of a set abstraction.
#include "ops/fused.h"

namespace tfpoint {
namespace {

const Ports kEdges{
    {"table", {"B", "N", "L"}}, {"centers", {"B", "Q", "L"}}, {"indices", {"B", "Q", "K"}}};
const Ports kEdgesGrad{Like(kEdges[0], "table_grad"), Like(kEdges[1], "centers_grad")};

Edges ReadEdges(const Call& call) {
  return {call.Input("table"), call.Input("centers"), call.Indices("indices", call.Size("N")),
          call.Size("B"),      call.Size("N"),        call.Size("Q"),
          call.Size("K"),      call.Size("L")};
}

EdgesGrad AllocateEdgesGrad(Call& call) {
  return {call.Output("table_grad"), call.Output("centers_grad")};
}

const Signature kEdgeMoments{kEdges, {{"mean", {"L"}}, {"variance", {"L"}}}};

EdgeMoments DescribeEdgeMoments(Call& call) { return {ReadEdges(call), AllocateMoments(call)}; }
TFPOINT_FUSED_OP(EdgeMoments);

const Signature kEdgeMomentsGrad{
    kEdges + Ports{{"mean", {"L"}}, {"mean_grad", {"L"}}, {"variance_grad", {"L"}}}, kEdgesGrad};

EdgeMomentsGrad DescribeEdgeMomentsGrad(Call& call) {
  return {ReadEdges(call), ReadUpstream(call), AllocateEdgesGrad(call)};
}
TFPOINT_FUSED_OP(EdgeMomentsGrad);

Powers ReadPowers(const Call& call) { return {ReadEdges(call), call.Size("degree")}; }

CovarianceOutput AllocateCovariance(Call& call) {
  return {call.Output("mean"), call.Output("covariance")};
}

Linear ReadCovarianceUpstream(const Call& call, int64_t width) {
  return {call.Input("upstream_matrix"), call.Input("upstream_bias"), width, width};
}

const Port kPowerMean{"mean", {"degree", "L"}};
const Port kPowerPairs{"covariance", {"degree", "L", "degree", "L"}};
const Signature kPowerCovariance{kEdges, {kPowerMean, kPowerPairs}, {"degree"}};

PowerCovariance DescribePowerCovariance(Call& call) {
  return {ReadPowers(call), AllocateCovariance(call)};
}
TFPOINT_FUSED_OP(PowerCovariance, "degree: int");

const Signature kPowerCovarianceGrad{
    kEdges + Ports{Like(kPowerPairs, "upstream_matrix"), Like(kPowerMean, "upstream_bias")},
    kEdgesGrad};

PowerCovarianceGrad DescribePowerCovarianceGrad(Call& call) {
  const Powers powers = ReadPowers(call);
  return {powers, ReadCovarianceUpstream(call, powers.terms()), AllocateEdgesGrad(call)};
}
TFPOINT_FUSED_OP(PowerCovarianceGrad);

const Port kMatrix{"matrix", {"degree", "L", "C"}};
const Ports kHidden = kEdges + Ports{kMatrix, PerChannel("bias")};
const Ports kHiddenGrad = kEdgesGrad + Ports{Like(kMatrix, "matrix_grad"), PerChannel("bias_grad")};
const Port kQueryY{"y", {"B", "Q", "filters"}};

Hidden ReadHidden(const Call& call) {
  const Powers powers = ReadPowers(call);
  return {powers, {call.Input("matrix"), call.Input("bias"), powers.terms(), call.Size("C")}};
}

HiddenGrad AllocateHiddenGrad(Call& call) {
  return {AllocateEdgesGrad(call), {call.Output("matrix_grad"), call.Output("bias_grad")}};
}

const Port kFeatures{"features", {"B", "N", "C"}};
const Port kSlotKernel{"kernel", {"K", "C", "filters"}};
const Signature kModulatedDense{kHidden + Ports{kFeatures, kSlotKernel}, {kQueryY}};

ModulatedDense DescribeModulatedDense(Call& call) {
  return {ReadHidden(call),     call.Input("features"), call.Input("kernel"),
          call.Size("filters"), call.Output("y"),       ReadBfloat16(call)};
}
TFPOINT_FUSED_OP(ModulatedDense, kBfloat16);

const Signature kModulatedDenseGrad{
    kModulatedDense.inputs + Ports{Like(kQueryY, "y_grad")},
    kHiddenGrad + Ports{Like(kFeatures, "features_grad"), Like(kSlotKernel, "kernel_grad")}};

ModulatedDenseGrad DescribeModulatedDenseGrad(Call& call) {
  return {ReadHidden(call),
          call.Input("features"),
          call.Input("kernel"),
          call.Size("filters"),
          call.Input("y_grad"),
          AllocateHiddenGrad(call),
          call.Output("features_grad"),
          call.Output("kernel_grad"),
          ReadBfloat16(call)};
}
TFPOINT_FUSED_OP(ModulatedDenseGrad, kBfloat16);

const Port kSharedKernel{"kernel", {"C", "filters"}};
const Port kChannelPairs{"covariance", {"C", "C"}};
const Signature kDenseMax{kHidden + Ports{kSharedKernel},
                          {kQueryY, Like(kQueryY, "winners"), PerChannel("mean"), kChannelPairs}};

DenseMax DescribeDenseMax(Call& call) {
  return {ReadHidden(call),
          call.Input("kernel"),
          call.Size("filters"),
          call.Output("y"),
          call.Output<int32_t>("winners"),
          call.Attribute<bool>("measure"),
          AllocateCovariance(call),
          ReadBfloat16(call)};
}
TFPOINT_FUSED_OP(DenseMax, "measure: bool", kBfloat16);

const Signature kDenseMaxGrad{
    kDenseMax.inputs + Ports{Like(kQueryY, "y_grad"), Like(kQueryY, "winners"),
                             Like(kChannelPairs, "upstream_matrix"), PerChannel("upstream_bias")},
    kHiddenGrad + Ports{Like(kSharedKernel, "kernel_grad")}};

DenseMaxGrad DescribeDenseMaxGrad(Call& call) {
  return {ReadHidden(call),
          call.Input("kernel"),
          call.Size("filters"),
          call.Input("y_grad"),
          call.Indices("winners", call.Size("K")),
          ReadCovarianceUpstream(call, call.Size("C")),
          AllocateHiddenGrad(call),
          call.Output("kernel_grad")};
}
TFPOINT_FUSED_OP(DenseMaxGrad);

}  // namespace
}  // namespace tfpoint
