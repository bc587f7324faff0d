// What each kernel reads and writes, as pointers and sizes. The glue checks a request and fills in
// one of these; a device has an overload of `Run` for each job that it can do.
#pragma once

#include <cstdint>

#include "rules.h"

namespace tfpoint {

struct FarthestPointSample {
  Clouds points;
  const int32_t* starts;  // [batch], or null for 0
  int32_t num_samples;
  int32_t* indices;  // [batch, num_samples]
};

struct Knn {
  Clouds points, queries;
  Neighbors found;
};

struct BallQuery {
  Clouds points, queries;
  float squared_radius;
  Neighbors found;
};

struct OctantSearch {
  Clouds points;
  float squared_radius;
  bool nearest;
  Neighbors found;  // a row for each point and octant
};

// Which rows of a table [batch, points, planes, channels] add up to each row of a result
// [batch, rows, channels]. With several planes, term t reads plane t.
struct GatherPlan {
  const int32_t* indices;  // [batch, rows, terms]
  const float* weights;    // [batch, rows, terms], or null for 1. A zero weight skips its term.
  int64_t batch, points, planes, rows, terms, channels;

  TFPOINT_INLINE float Weight(int64_t entry) const { return weights ? weights[entry] : 1; }

  // The row of a cloud's table that a term reads, given the point that it names.
  TFPOINT_INLINE int64_t Row(int64_t point, int64_t term) const {
    return point * planes + (planes > 1 ? term : 0);
  }

  // Where that row starts in the whole table.
  TFPOINT_INLINE int64_t Offset(int64_t cloud, int64_t point, int64_t term) const {
    return (cloud * points * planes + Row(point, term)) * channels;
  }
};

struct Gather {
  GatherPlan plan;
  const float* table;
  float* result;
};

struct GatherGrad {
  GatherPlan plan;
  const float* result_grad;
  float* table_grad;
};

// Interpolation's weights: 1/d² for each hit of a search, scaled so that a row's add up to 1.
struct InverseDistanceWeights {
  const float* squared_distances;  // [rows, slots], nearest first
  const int32_t* counts;           // [rows]
  int64_t rows, slots;
  float* weights;  // [rows, slots]
};

struct PoolShape {
  int64_t batch;
  int32_t points, channels, k;
};

struct TopKPool {
  PoolShape shape;
  const float* features;   // [batch, points, channels]
  const int32_t* lengths;  // [batch], or null
  float* values;           // [batch, k, channels]
  int32_t* indices;        // [batch, k, channels]; -1 for an empty cloud
};

struct TopKPoolGrad {
  PoolShape shape;
  const int32_t* indices;
  const float* values_grad;
  float* features_grad;
};

enum class Cells { kNone, kShuffled, kAdjacent };

struct HashOrder {
  const float* rows;  // [batch, points, channels], with at least three channels
  int64_t batch, points, channels;
  Cells cells;
  int32_t *indices, *lengths, *positions;
};

// The jobs below fuse the steps around batch normalisation. Vectors have one entry a channel.

struct Matrix {
  const float* data;
  int64_t rows, channels;
};

// y = x @ kernel
struct Dense {
  Matrix x;
  const float* kernel;  // [channels, filters]
  int64_t filters;
  float* y;
};

struct DenseGrad {
  Matrix x;
  const float* kernel;
  int64_t filters;
  const float* y_grad;
  float *x_grad, *kernel_grad;
};

struct MomentsOutput {
  float *mean, *variance;
};

struct MomentsUpstream {
  const float *mean, *mean_grad, *variance_grad;
};

struct Affine {
  const float *scale, *shift;
};

struct AffineGrad {
  float *scale, *shift;
};

struct Moments {
  Matrix x;
  MomentsOutput moments;
};

// x_grad = direct_grad + what reaches x through its moments. The two may be one buffer.
struct MomentsGrad {
  Matrix x;
  MomentsUpstream upstream;
  const float* direct_grad;
  float* x_grad;
};

// y = relu(x * scale + shift) + addend
struct ScaleShiftRelu {
  Matrix x;
  Affine affine;
  const float* addend;  // may be null
  float* y;
};

struct ScaleShiftReluGrad {
  Matrix x;
  Affine affine;
  const float* y_grad;
  float* x_grad;
  AffineGrad affine_grad;
};

// A tensor [batch, points, octants, channels] that is never stored:
// rows[b, n, o] = sum over s of table[b, indices[b, n, o, s], s] - centers[b, n].
struct OctantRows {
  const float* table;      // [batch, points, slots, channels]
  const float* centers;    // [batch, points, channels]
  const int32_t* indices;  // [batch, points, octants, slots]
  int64_t batch, points, slots, channels;
};

struct OctantRowsGrad {
  float *table, *centers;
};

struct OctantMoments {
  OctantRows rows;
  MomentsOutput moments;
};

// Adds to `rows_grad` what reaches the rows through their moments.
struct OctantMomentsGrad {
  OctantRows rows;
  MomentsUpstream upstream;
  OctantRowsGrad rows_grad;
};

// y[b, n] = sum over o of relu(rows[b, n, o] * scale + shift) @ kernel[o]
struct OctantDense {
  OctantRows rows;
  Affine affine;
  const float* kernel;  // [octants, channels, filters]
  int64_t filters;
  float* y;       // [batch, points, filters]
  bool bfloat16;  // products with the kernel may round their factors
};

struct OctantDenseGrad {
  OctantRows rows;
  Affine affine;
  const float* kernel;
  int64_t filters;
  const float* y_grad;
  OctantRowsGrad rows_grad;
  AffineGrad affine_grad;
  float* kernel_grad;
  bool bfloat16;
};

// The jobs below work on edges: a row for each query and each of its k neighbours. No such tensor
// is stored. Its rows are made in cache, a chunk at a time, and made again for the gradient.

// edges[b, q, j] = table[b, indices[b, q, j]] - centers[b, q]
struct Edges {
  const float* table;      // [batch, points, width]
  const float* centers;    // [batch, queries, width]
  const int32_t* indices;  // [batch, queries, k]
  int64_t batch, points, queries, k, width;
};

struct EdgesGrad {
  float *table, *centers;
};

// powers = relu(edges), its square, and so on up to `degree`, side by side
struct Powers {
  Edges edges;
  int64_t degree;
  int64_t terms() const { return degree * edges.width; }
};

// x @ matrix + bias
struct Linear {
  const float *matrix, *bias;
  int64_t inputs, outputs;
};

struct LinearGrad {
  float *matrix, *bias;
};

// hidden = relu(linear(powers))
struct Hidden {
  Powers powers;
  Linear linear;
};

struct HiddenGrad {
  EdgesGrad edges;
  LinearGrad linear;
};

struct CovarianceOutput {
  float *mean, *covariance;
};

struct EdgeMoments {
  Edges edges;
  MomentsOutput moments;
};

struct EdgeMomentsGrad {
  Edges edges;
  MomentsUpstream upstream;
  EdgesGrad edges_grad;
};

struct PowerCovariance {
  Powers powers;
  CovarianceOutput statistics;
};

// The gradient that reaches a row through a mean and a covariance is a linear map of that row.
struct PowerCovarianceGrad {
  Powers powers;
  Linear upstream;
  EdgesGrad edges_grad;
};

// y[b, q] = sum over j of (hidden[b, q, j] * features[b, indices[b, q, j]]) @ kernel[j]
struct ModulatedDense {
  Hidden hidden;
  const float* features;  // [batch, points, channels]
  const float* kernel;    // [k, channels, filters]
  int64_t filters;
  float* y;  // [batch, queries, filters]
  bool bfloat16;
};

struct ModulatedDenseGrad {
  Hidden hidden;
  const float *features, *kernel;
  int64_t filters;
  const float* y_grad;
  HiddenGrad hidden_grad;
  float *features_grad, *kernel_grad;
  bool bfloat16;
};

// y[b, q] = max over j of hidden[b, q, j] @ kernel
struct DenseMax {
  Hidden hidden;
  const float* kernel;  // [channels, filters]
  int64_t filters;
  float* y;                     // [batch, queries, filters]
  int32_t* winners;             // the j of each maximum
  bool measure;                 // if not, the statistics are zeros
  CovarianceOutput statistics;  // of hidden
  bool bfloat16;
};

struct DenseMaxGrad {
  Hidden hidden;
  const float* kernel;
  int64_t filters;
  const float* y_grad;
  const int32_t* winners;
  Linear upstream;
  HiddenGrad hidden_grad;
  float* kernel_grad;
};

TFPOINT_INLINE constexpr int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }
TFPOINT_INLINE constexpr int64_t RoundUp(int64_t a, int64_t b) { return CeilDiv(a, b) * b; }

}  // namespace tfpoint
