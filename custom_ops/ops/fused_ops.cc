// The ops that fuse batch normalisation with its neighbours.
//
// The moment ops pass their input on as an output. Their gradient then receives the gradient that
// the input gets downstream, and adds to it in place, which saves two passes over memory.
#include <algorithm>

#include "ops/fused.h"

namespace tfpoint {
namespace {

const Port kX{"x", {"...", "C"}};
const Ports kAffine{PerChannel("scale"), PerChannel("shift")};
const Ports kAffineGrad{PerChannel("scale_grad"), PerChannel("shift_grad")};
const Ports kMeanAndVariance{PerChannel("mean"), PerChannel("variance")};
const Ports kUpstream{PerChannel("mean"), PerChannel("mean_grad"), PerChannel("variance_grad")};

Matrix ReadX(const Call& call) {
  return {call.Input("x"), call.Elements("x") / call.Size("C"), call.Size("C")};
}

Affine ReadAffine(const Call& call) { return {call.Input("scale"), call.Input("shift")}; }

AffineGrad AllocateAffineGrad(Call& call) {
  return {call.Output("scale_grad"), call.Output("shift_grad")};
}

const Port kMatrix{"kernel", {"C", "filters"}};
const Port kMapped{"y", {"...", "filters"}};
const Signature kDense{{kX, kMatrix}, {kMapped}};

Dense DescribeDense(Call& call) {
  return {ReadX(call), call.Input("kernel"), call.Size("filters"), call.Output("y")};
}
TFPOINT_FUSED_OP(Dense);

const Signature kDenseGrad{kDense.inputs + Ports{Like(kMapped, "y_grad")},
                           {Like(kX, "x_grad"), Like(kMatrix, "kernel_grad")}};

DenseGrad DescribeDenseGrad(Call& call) {
  return {ReadX(call),          call.Input("kernel"),  call.Size("filters"),
          call.Input("y_grad"), call.Output("x_grad"), call.Output("kernel_grad")};
}
TFPOINT_FUSED_OP(DenseGrad);

const Signature kMoments{{kX}, Ports{Like(kX, "same_x")} + kMeanAndVariance};

Moments DescribeMoments(Call& call) {
  call.PassOn("x", "same_x");
  return {ReadX(call), AllocateMoments(call)};
}
TFPOINT_FUSED_OP(Moments);

const Signature kMomentsGrad{Ports{kX, Like(kX, "direct_grad")} + kUpstream, {Like(kX, "x_grad")}};

MomentsGrad DescribeMomentsGrad(Call& call) {
  return {ReadX(call), ReadUpstream(call), call.Input("direct_grad"),
          call.Output("x_grad", "direct_grad")};
}
TFPOINT_FUSED_OP(MomentsGrad);

const Signature kScaleShiftRelu{Ports{kX} + kAffine + Ports{Like(kX, "addend")}, {Like(kX, "y")}};

ScaleShiftRelu DescribeScaleShiftRelu(Call& call) {
  return {ReadX(call), ReadAffine(call), call.Input("addend"),
          call.Output("y", call.Input("addend") ? "addend" : "x")};
}
TFPOINT_FUSED_OP(ScaleShiftRelu);

const Signature kScaleShiftReluGrad{Ports{kX} + kAffine + Ports{Like(kX, "y_grad")},
                                    Ports{Like(kX, "x_grad")} + kAffineGrad};

ScaleShiftReluGrad DescribeScaleShiftReluGrad(Call& call) {
  return {ReadX(call), ReadAffine(call), call.Input("y_grad"), call.Output("x_grad", "y_grad"),
          AllocateAffineGrad(call)};
}
TFPOINT_FUSED_OP(ScaleShiftReluGrad);

const Port kTable{"table", {"B", "N", "slots", "C"}};
const Port kCenters{"centers", {"B", "N", "C"}};
const Ports kRows{kTable, kCenters, {"indices", {"B", "N", "8", "slots"}}};
const Ports kRowsGrad{Like(kTable, "table_grad"), Like(kCenters, "centers_grad")};

OctantRows ReadRows(const Call& call) {
  return {call.Input("table"), call.Input("centers"), call.Indices("indices", call.Size("N")),
          call.Size("B"),      call.Size("N"),        call.Size("slots"),
          call.Size("C")};
}

const Signature kOctantMoments{
    kRows, Ports{Like(kTable, "same_table"), Like(kCenters, "same_centers")} + kMeanAndVariance};

OctantMoments DescribeOctantMoments(Call& call) {
  call.PassOn("table", "same_table");
  call.PassOn("centers", "same_centers");
  return {ReadRows(call), AllocateMoments(call)};
}
TFPOINT_FUSED_OP(OctantMoments);

const Signature kOctantMomentsGrad{
    kRows + Ports{Like(kTable, "direct_table_grad"), Like(kCenters, "direct_centers_grad")} +
        kUpstream,
    kRowsGrad};

float* StartFrom(Call& call, const char* input, const char* output) {
  float* sums = call.Output(output, input);
  if (sums != call.Input(input)) std::copy_n(call.Input(input), call.Elements(input), sums);
  return sums;
}

OctantMomentsGrad DescribeOctantMomentsGrad(Call& call) {
  return {ReadRows(call),
          ReadUpstream(call),
          {StartFrom(call, "direct_table_grad", "table_grad"),
           StartFrom(call, "direct_centers_grad", "centers_grad")}};
}
TFPOINT_FUSED_OP(OctantMomentsGrad);

const Port kKernel{"kernel", {"8", "C", "filters"}};
const Port kY{"y", {"B", "N", "filters"}};
const Signature kOctantDense{kRows + kAffine + Ports{kKernel}, {kY}};

OctantDense DescribeOctantDense(Call& call) {
  return {ReadRows(call),       ReadAffine(call), call.Input("kernel"),
          call.Size("filters"), call.Output("y"), ReadBfloat16(call)};
}
TFPOINT_FUSED_OP(OctantDense, kBfloat16);

const Signature kOctantDenseGrad{kOctantDense.inputs + Ports{Like(kY, "y_grad")},
                                 kRowsGrad + kAffineGrad + Ports{Like(kKernel, "kernel_grad")}};

OctantDenseGrad DescribeOctantDenseGrad(Call& call) {
  return {ReadRows(call),           ReadAffine(call),
          call.Input("kernel"),     call.Size("filters"),
          call.Input("y_grad"),     {call.Output("table_grad"), call.Output("centers_grad")},
          AllocateAffineGrad(call), call.Output("kernel_grad"),
          ReadBfloat16(call)};
}
TFPOINT_FUSED_OP(OctantDenseGrad, kBfloat16);

}  // namespace
}  // namespace tfpoint
