// Sampling, searches, gathers and pooling. tfpoint.ops documents their rules.
#include "ops/gpu.h"

namespace tfpoint {
namespace {

const Port kXyz{"xyz", {"B", "N", "3"}};
const Port kLengths{"lengths", {"B"}};

Clouds ReadClouds(const Call& call, const char* xyz = "xyz", const char* lengths = "lengths",
                  const char* size = "N") {
  return {call.Input(xyz), call.Input<int32_t>(lengths), call.Size("B"), call.Size32(size)};
}

Clouds ReadQueries(const Call& call) { return ReadClouds(call, "queries", "query_lengths", "Q"); }

float SquaredRadius(const Call& call) {
  const float radius = call.Attribute<float>("radius");
  return radius * radius;
}

Neighbors AllocateNeighbors(Call& call, double rows_per_cloud, const char* slots) {
  const double results = rows_per_cloud * call.Size("B") * call.Size(slots);
  if (results > INT32_MAX) {
    throw std::invalid_argument(
        "A search returns at most 2147483647 neighbours in all; search fewer "
        "points or neighbours at a time.");
  }
  return {call.Output<int32_t>("indices"), call.Output<int32_t>("counts"),
          call.Output("squared_distances"), call.Size32(slots)};
}

// Farthest point sampling

const Signature kFarthestPointSample{
    {kXyz, kLengths, {"starts", {"B"}}}, {{"indices", {"B", "num_samples"}}}, {}, {"num_samples"}};

FarthestPointSample DescribeFarthestPointSample(Call& call) {
  return {ReadClouds(call), call.Input<int32_t>("starts"), call.Size32("num_samples"),
          call.Output<int32_t>("indices")};
}

REGISTER_OP("TfpointFarthestPointSample")
    .Input("num_samples: int32")
    .Input("xyz: float")
    .Input("lengths: has_lengths * int32")
    .Input("starts: has_starts * int32")
    .Output("indices: int32")
    .Attr("has_lengths: int >= 0")
    .Attr("has_starts: int >= 0")
    .SetShapeFn(ShapesOf<kFarthestPointSample>);
TFPOINT_KERNELS(FarthestPointSample, .HostMemory("num_samples"));

// Searches

#define TFPOINT_SEARCH_OP(Job)               \
  REGISTER_OP("Tfpoint" #Job)                \
      .Input("xyz: float")                   \
      .Input("lengths: has_lengths * int32") \
      .Output("indices: int32")              \
      .Output("counts: int32")               \
      .Output("squared_distances: float")    \
      .Attr("has_lengths: int >= 0")         \
      .SetShapeFn(ShapesOf<k##Job>)

#define TFPOINT_QUERY_OP(Job)                            \
  TFPOINT_SEARCH_OP(Job)                                 \
      .Input("queries: float")                           \
      .Input("query_lengths: has_query_lengths * int32") \
      .Attr("has_query_lengths: int >= 0")               \
      .Attr("k: int")

const Signature kKnn{
    {kXyz, kLengths, {"queries", {"B", "Q", "3"}}, {"query_lengths", {"B"}}},
    {{"indices", {"B", "Q", "k"}}, {"counts", {"B", "Q"}}, {"squared_distances", {"B", "Q", "k"}}},
    {"k"}};

Knn DescribeKnn(Call& call) {
  return {ReadClouds(call), ReadQueries(call), AllocateNeighbors(call, call.Size("Q"), "k")};
}

TFPOINT_QUERY_OP(Knn);
TFPOINT_KERNELS(Knn);

const Signature kBallQuery = kKnn;

BallQuery DescribeBallQuery(Call& call) {
  return {ReadClouds(call), ReadQueries(call), SquaredRadius(call),
          AllocateNeighbors(call, call.Size("Q"), "k")};
}

TFPOINT_QUERY_OP(BallQuery).Attr("radius: float");
TFPOINT_KERNELS(BallQuery);

const Signature kOctantSearch{{kXyz, kLengths},
                              {{"indices", {"B", "N", "8", "per_octant"}},
                               {"counts", {"B", "N", "8"}},
                               {"squared_distances", {"B", "N", "8", "per_octant"}}},
                              {"per_octant"}};

OctantSearch DescribeOctantSearch(Call& call) {
  return {ReadClouds(call), SquaredRadius(call), call.Attribute<bool>("nearest"),
          AllocateNeighbors(call, call.Size("N") * kOctants, "per_octant")};
}

TFPOINT_SEARCH_OP(OctantSearch).Attr("radius: float").Attr("per_octant: int").Attr("nearest: bool");
TFPOINT_KERNELS(OctantSearch);

// Gathers. Grouping is a gathered sum of one term, and has ops of its own so that its indices need
// no reshaping: on a GPU, TensorFlow reshapes int32 tensors on the host.

GatherPlan ReadPlan(const Call& call, int64_t planes, int64_t terms, const float* weights) {
  if (planes != 1 && planes != terms) {
    throw std::invalid_argument("table must have one plane, or one for each term.");
  }
  const int64_t batch = call.Size("B"), points = call.Size("N");
  const int64_t rows = batch == 0 ? 0 : call.Elements("indices") / batch / terms;
  return {
      call.Indices("indices", points), weights, batch, points, planes, rows, terms, call.Size("C")};
}

GatherPlan ReadSumPlan(const Call& call) {
  return ReadPlan(call, call.Size("planes"), call.Size("terms"), call.Input("weights"));
}

const Port kResult{"result", {"B", "...", "C"}};
const Port kResultGrad{"result_grad", kResult.axes};
const Port kGroupTable{"table", {"B", "N", "C"}};
const Port kGroupIndices{"indices", {"B", "..."}};
const Signature kGroup{{kGroupTable, kGroupIndices}, {kResult}};
const Signature kGroupGrad{{kGroupTable, kGroupIndices, kResultGrad},
                           {{"table_grad", kGroupTable.axes}}};

Gather DescribeGroup(Call& call) {
  return {ReadPlan(call, 1, 1, nullptr), call.Input("table"), call.Output("result")};
}

GatherGrad DescribeGroupGrad(Call& call) {
  return {ReadPlan(call, 1, 1, nullptr), call.Input("result_grad"), call.Output("table_grad")};
}

const Port kSumTable{"table", {"B", "N", "planes", "C"}};
const Port kSumIndices{"indices", {"B", "...", "terms"}};
const Port kWeights{"weights", kSumIndices.axes};
const Signature kGatherSum{{kSumTable, kSumIndices, kWeights}, {kResult}};
const Signature kGatherSumGrad{{kSumTable, kSumIndices, kWeights, kResultGrad},
                               {{"table_grad", kSumTable.axes}}};

Gather DescribeGatherSum(Call& call) {
  return {ReadSumPlan(call), call.Input("table"), call.Output("result")};
}

GatherGrad DescribeGatherSumGrad(Call& call) {
  return {ReadSumPlan(call), call.Input("result_grad"), call.Output("table_grad")};
}

#define TFPOINT_GATHER_OP(Job) \
  REGISTER_OP("Tfpoint" #Job)  \
      .Input("table: float")   \
      .Input("indices: int32") \
      .SetShapeFn(ShapesOf<k##Job>)

TFPOINT_GATHER_OP(Group).Output("result: float");
TFPOINT_KERNELS(Group);

TFPOINT_GATHER_OP(GroupGrad).Input("result_grad: float").Output("table_grad: float");
TFPOINT_KERNELS(GroupGrad);

TFPOINT_GATHER_OP(GatherSum)
    .Input("weights: has_weights * float")
    .Output("result: float")
    .Attr("has_weights: int >= 0");
TFPOINT_KERNELS(GatherSum);

TFPOINT_GATHER_OP(GatherSumGrad)
    .Input("weights: has_weights * float")
    .Input("result_grad: float")
    .Output("table_grad: float")
    .Attr("has_weights: int >= 0");
TFPOINT_KERNELS(GatherSumGrad);

const Port kNearest{"squared_distances", {"B", "Q", "k"}};
const Signature kInverseDistanceWeights{{kNearest, {"counts", {"B", "Q"}}},
                                        {{"weights", kNearest.axes}}};

InverseDistanceWeights DescribeInverseDistanceWeights(Call& call) {
  return {call.Input("squared_distances"), call.Input<int32_t>("counts"), call.Elements("counts"),
          call.Size("k"), call.Output("weights")};
}

REGISTER_OP("TfpointInverseDistanceWeights")
    .Input("squared_distances: float")
    .Input("counts: int32")
    .Output("weights: float")
    .SetShapeFn(ShapesOf<kInverseDistanceWeights>);
TFPOINT_CPU_KERNEL(InverseDistanceWeights);

// Top-k pooling

PoolShape ReadPoolShape(const Call& call, const char* points) {
  return {call.Size("B"), call.Size32(points), call.Size32("C"), call.Size32("k")};
}

const Port kPoolIndices{"indices", {"B", "k", "C"}};
const Signature kTopKPool{{{"features", {"B", "N", "C"}}, kLengths},
                          {{"values", kPoolIndices.axes}, kPoolIndices},
                          {"k"}};

TopKPool DescribeTopKPool(Call& call) {
  return {ReadPoolShape(call, "N"), call.Input("features"), call.Input<int32_t>("lengths"),
          call.Output("values"), call.Output<int32_t>("indices")};
}

REGISTER_OP("TfpointTopKPool")
    .Input("features: float")
    .Input("lengths: has_lengths * int32")
    .Output("values: float")
    .Output("indices: int32")
    .Attr("has_lengths: int >= 0")
    .Attr("k: int")
    .SetShapeFn(ShapesOf<kTopKPool>);
TFPOINT_KERNELS(TopKPool);

const Signature kTopKPoolGrad{{kPoolIndices, {"values_grad", kPoolIndices.axes}},
                              {{"features_grad", {"B", "num_points", "C"}}},
                              {},
                              {"num_points"}};

TopKPoolGrad DescribeTopKPoolGrad(Call& call) {
  return {ReadPoolShape(call, "num_points"), call.Indices("indices", call.Size("num_points"), -1),
          call.Input("values_grad"), call.Output("features_grad")};
}

REGISTER_OP("TfpointTopKPoolGrad")
    .Input("num_points: int32")
    .Input("indices: int32")
    .Input("values_grad: float")
    .Output("features_grad: float")
    .SetShapeFn(ShapesOf<kTopKPoolGrad>);
TFPOINT_KERNELS(TopKPoolGrad, .HostMemory("num_points"));

const Signature kHashOrder{
    {{"rows", {"B", "N", "C"}}},
    {{"indices", {"B", "N"}}, {"lengths", {"B"}}, {"positions", {"B", "N"}}}};

REGISTER_OP("TfpointHashOrder")
    .Input("rows: float")
    .Attr("cells: {'none', 'shuffled', 'adjacent'}")
    .Output("indices: int32")
    .Output("lengths: int32")
    .Output("positions: int32")
    .SetShapeFn(ShapesOf<kHashOrder>);

HashOrder DescribeHashOrder(Call& call) {
  if (call.Size("C") < 3) throw std::invalid_argument("rows must have at least three channels.");
  const auto cells = call.Attribute<std::string>("cells");
  return {call.Input("rows"),
          call.Size("B"),
          call.Size("N"),
          call.Size("C"),
          cells == "none"       ? Cells::kNone
          : cells == "shuffled" ? Cells::kShuffled
                                : Cells::kAdjacent,
          call.Output<int32_t>("indices"),
          call.Output<int32_t>("lengths"),
          call.Output<int32_t>("positions")};
}
TFPOINT_CPU_KERNEL(HashOrder);

}  // namespace
}  // namespace tfpoint

// Python calls this through ctypes.
extern "C" __attribute__((visibility("default"))) int TfpointHasCuda() {
#ifdef TFPOINT_WITH_CUDA
  return 1;
#else
  return 0;
#endif
}
