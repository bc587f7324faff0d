// Sums of gathered rows, and their gradient. Adjacent threads take adjacent channels of a row.
#include "cuda/device.h"

namespace tfpoint::cuda {
namespace {

constexpr int kThreads = 256;

// Deals the rows of each cloud to blocks, with a power of two of threads to a row.
struct RowLayout {
  int64_t rows;
  int width_log2 = 0;
  unsigned blocks_per_cloud;

  RowLayout(int64_t rows, int64_t columns) : rows(rows) {
    while (1 << width_log2 < std::min<int64_t>(columns, kWarpSize)) ++width_log2;
    blocks_per_cloud = CeilDiv(rows, kThreads >> width_log2);
  }

  Grid grid(int64_t batch) const {
    return {batch * CeilDiv(rows, kThreads >> width_log2), kThreads};
  }

  __device__ int width() const { return 1 << width_log2; }
  __device__ int column() const { return threadIdx.x & (width() - 1); }
  __device__ int64_t cloud() const { return blockIdx.x / blocks_per_cloud; }
  __device__ int64_t row() const {
    return (int64_t{blockIdx.x % blocks_per_cloud} * kThreads + threadIdx.x) >> width_log2;
  }
};

// Channels that are loaded by one instruction.
template <int kCount>
struct alignas(kCount * sizeof(float)) Pack {
  float values[kCount];
};

__device__ bool InRange(const GatherPlan& plan, int32_t point) {
  return point >= 0 && point < plan.points;
}

template <int kCount>
__global__ void GatherKernel(Gather job, RowLayout layout) {
  const GatherPlan& plan = job.plan;
  if (layout.row() >= plan.rows) return;
  const int64_t cloud = layout.cloud(), row = cloud * plan.rows + layout.row();
  for (int64_t c = layout.column() * kCount; c < plan.channels; c += layout.width() * kCount) {
    Pack<kCount> sum{};
    for (int64_t term = 0; term < plan.terms; ++term) {
      const int32_t point = plan.indices[row * plan.terms + term];
      const float weight = InRange(plan, point) ? plan.Weight(row * plan.terms + term) : NAN;
      if (weight == 0) continue;
      const float* source =
          job.table + plan.Offset(cloud, InRange(plan, point) ? point : 0, term) + c;
      const auto pack = *reinterpret_cast<const Pack<kCount>*>(source);
#pragma unroll
      for (int i = 0; i < kCount; ++i) sum.values[i] += weight * pack.values[i];
    }
    *reinterpret_cast<Pack<kCount>*>(job.result + row * plan.channels + c) = sum;
  }
}

// An entry is one term of one result row. This is the row of the table that it reads, counted
// within its cloud, or -1 if it adds nothing.
__device__ int64_t TableRow(const GatherPlan& plan, int64_t entry, int64_t term) {
  const int32_t point = plan.indices[entry];
  return InRange(plan, point) && plan.Weight(entry) != 0 ? plan.Row(point, term) : -1;
}

__global__ void ScatterKernel(GatherGrad job, RowLayout layout) {
  const GatherPlan& plan = job.plan;
  if (layout.row() >= plan.rows) return;
  const int64_t cloud = layout.cloud(), row = cloud * plan.rows + layout.row();
  for (int64_t term = 0; term < plan.terms; ++term) {
    const int64_t entry = row * plan.terms + term, table_row = TableRow(plan, entry, term);
    if (table_row < 0) continue;
    float* target = job.table_grad + plan.Offset(cloud, 0, 0) + table_row * plan.channels;
    for (int64_t c = layout.column(); c < plan.channels; c += layout.width()) {
      atomicAdd(target + c, plan.Weight(entry) * job.result_grad[row * plan.channels + c]);
    }
  }
}

// Atomic additions round in whatever order they land. For a deterministic gradient, the entries
// that read each table row are first linked into lists, in order, and then summed along them. Each
// stretch of a cloud's entries has lists of its own, so that stretches are linked side by side.
struct Lists {
  int64_t entries, table_rows;  // in each cloud
  int64_t stretches, stretch_size;
  int32_t* heads;  // [batch, stretches, table_rows]; -1 ends a list
  int32_t* next;   // [batch, entries]
};

// One warp links a stretch, from its end backwards.
__global__ void LinkKernel(GatherPlan plan, Lists lists) {
  const int64_t cloud = blockIdx.x / lists.stretches;
  const int64_t begin = blockIdx.x % lists.stretches * lists.stretch_size;
  int32_t* heads = lists.heads + blockIdx.x * lists.table_rows;
  for (int64_t first = begin + lists.stretch_size - kWarpSize; first >= begin; first -= kWarpSize) {
    const int64_t entry = first + Lane(), at = cloud * lists.entries + entry;
    const long long row = entry < lists.entries ? TableRow(plan, at, entry % plan.terms) : -1;
    const unsigned same_row = __match_any_sync(kAllLanes, row);
    const unsigned later = same_row & ~LanesBelow() & ~(1u << Lane());
    if (row >= 0) lists.next[at] = later ? first + LowestLane(later) : heads[row];
    __syncwarp();
    if (row >= 0 && Lane() == LowestLane(same_row)) heads[row] = entry;
    __syncwarp();
  }
}

__global__ void SumListsKernel(GatherGrad job, Lists lists, RowLayout layout) {
  const GatherPlan& plan = job.plan;
  const int64_t cloud = layout.cloud(), table_row = layout.row();
  if (table_row >= lists.table_rows) return;
  const float* result_grad = job.result_grad + cloud * plan.rows * plan.channels;
  for (int64_t c = layout.column(); c < plan.channels; c += layout.width()) {
    float sum = 0;
    for (int64_t stretch = 0; stretch < lists.stretches; ++stretch) {
      int32_t entry =
          lists.heads[(cloud * lists.stretches + stretch) * lists.table_rows + table_row];
      for (; entry >= 0; entry = lists.next[cloud * lists.entries + entry]) {
        const int64_t row = entry / int32_t(plan.terms);
        sum += plan.Weight(cloud * lists.entries + entry) * result_grad[row * plan.channels + c];
      }
    }
    job.table_grad[(cloud * lists.table_rows + table_row) * plan.channels + c] = sum;
  }
}

void ScatterInOrder(const GatherGrad& job, Stream& stream) {
  const GatherPlan& plan = job.plan;
  const int64_t entries = plan.rows * plan.terms, table_rows = plan.points * plan.planes;
  if (entries > INT32_MAX) throw std::invalid_argument("A cloud has too many indices for the GPU.");
  const int64_t stretches = std::clamp<int64_t>(entries / 1024, 1, 32);
  const int64_t num_heads = plan.batch * stretches * table_rows;
  const Lists lists{entries,
                    table_rows,
                    stretches,
                    RoundUp(CeilDiv(entries, stretches), kWarpSize),
                    stream.Scratch<int32_t>(num_heads),
                    stream.Scratch<int32_t>(plan.batch * entries)};
  FillBytes(lists.heads, num_heads, 0xFF, stream);
  Launch(LinkKernel, {plan.batch * stretches, kWarpSize}, stream, plan, lists);
  const RowLayout layout(table_rows, plan.channels);
  Launch(SumListsKernel, layout.grid(plan.batch), stream, job, lists, layout);
}

bool HoldsPacksOfFour(const float* data, int64_t channels) {
  return channels % 4 == 0 && reinterpret_cast<uintptr_t>(data) % sizeof(Pack<4>) == 0;
}

}  // namespace

void Run(const Gather& job, Stream& stream) {
  const int64_t channels = job.plan.channels;
  const bool packed =
      HoldsPacksOfFour(job.table, channels) && HoldsPacksOfFour(job.result, channels);
  const RowLayout layout(job.plan.rows, packed ? channels / 4 : channels);
  Launch(packed ? GatherKernel<4> : GatherKernel<1>, layout.grid(job.plan.batch), stream, job,
         layout);
}

void Run(const GatherGrad& job, Stream& stream) {
  if (stream.deterministic()) return ScatterInOrder(job, stream);
  FillBytes(job.table_grad, job.plan.Offset(job.plan.batch, 0, 0), 0, stream);
  const RowLayout layout(job.plan.rows, job.plan.channels);
  Launch(ScatterKernel, layout.grid(job.plan.batch), stream, job, layout);
}

}  // namespace tfpoint::cuda
