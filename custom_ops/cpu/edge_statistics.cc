// The batch statistics of edges and of their powers.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/edge_statistics.cc"
#include "cpu/dispatch.h"
#include "hwy/foreach_target.h"

#include "cpu/covariance-inl.h"
#include "cpu/edges-inl.h"
#include "cpu/statistics-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tfpoint::cpu::HWY_NAMESPACE {

namespace {

// Calls body(tag, channel, value, offset in the table, offset in the centres) over a chunk.
template <class Body>
HWY_INLINE void ForEachValue(const Edges edges, Chunk chunk, const Body body) {
  ForEachEdge(edges, chunk, [=](int64_t, int64_t point, int64_t query) HWY_ATTR {
    ForEachVector(edges.width, [=](auto d, int64_t c) HWY_ATTR {
      const int64_t at = point * edges.width + c, center = query * edges.width + c;
      body(d, c, hn::Sub(hn::LoadU(d, edges.table + at), hn::LoadU(d, edges.centers + center)), at,
           center);
    });
  });
}

void ClearGradient(const Edges& edges, int64_t cloud, EdgesGrad grad) {
  const int64_t table = edges.points * edges.width, centers = edges.queries * edges.width;
  std::fill_n(grad.table + cloud * table, table, 0.0f);
  std::fill_n(grad.centers + cloud * centers, centers, 0.0f);
}

int64_t EdgeCount(const Edges& edges) { return edges.batch * edges.queries * edges.k; }

struct PowerSummer {
  const Stretches& stretches;
  PowerRows rows;
  CovarianceSums sums;

  void Run(int64_t task) {
    stretches.ForEachChunk(task, [&](Chunk chunk) HWY_ATTR {
      rows.Make(chunk);
      sums.Add(rows.values, chunk.size());
    });
  }
};

}  // namespace

void Compute(const EdgeMoments& job, const Threads& threads) {
  const Edges edges = job.edges;
  Buffer<float> first_edge(edges.width);
  float* pivot = first_edge.data();
  if (EdgeCount(edges) > 0) {
    ForEachValue(edges, {0, {0, 1}, {0, 1}},
                 [=](auto d, int64_t c, auto x, int64_t, int64_t)
                     HWY_ATTR { hn::StoreU(x, d, pivot + c); });
  }
  const Stretches stretches(edges);
  ChannelSums sums(stretches.count(), edges.width);
  threads.ForEach(stretches.count(), [&](int64_t task) HWY_ATTR {
    float *sum = sums.first(task), *sum_of_squares = sums.second(task);
    stretches.ForEachChunk(task, [=](Chunk chunk) HWY_ATTR {
      ForEachValue(edges, chunk, [=](auto d, int64_t c, auto x, int64_t, int64_t) HWY_ATTR {
        const auto offset = hn::Sub(x, hn::LoadU(d, pivot + c));
        AddTo(offset, d, sum + c);
        AddTo(hn::Mul(offset, offset), d, sum_of_squares + c);
      });
    });
  });
  sums.WriteMoments(pivot, EdgeCount(edges), edges.width, job.moments);
}

void Compute(const EdgeMomentsGrad& job, const Threads& threads) {
  const float per_row = 1.0f / std::max<int64_t>(EdgeCount(job.edges), 1);
  threads.ForEach(job.edges.batch, [&](int64_t cloud) HWY_ATTR {
    ClearGradient(job.edges, cloud, job.edges_grad);
    ForEachValue(job.edges, {cloud, {0, job.edges.queries}, {0, job.edges.k}},
                 [=](auto d, int64_t c, auto x, int64_t at, int64_t center) HWY_ATTR {
                   const auto g = BackThroughMoments(job.upstream, per_row, d, c, x);
                   AddTo(g, d, job.edges_grad.table + at);
                   AddTo(hn::Neg(g), d, job.edges_grad.centers + center);
                 });
  });
}

void Compute(const PowerCovariance& job, const Threads& threads) {
  const Stretches stretches(job.powers.edges);
  const auto workers = threads.Deal(stretches.count(), [&]() HWY_ATTR {
    return PowerSummer{stretches, PowerRows(job.powers, MostEdges(job.powers.edges)),
                       CovarianceSums(job.powers.terms())};
  });
  for (size_t i = 1; i < workers.size(); ++i) workers[0]->sums.Add(workers[i]->sums);
  workers[0]->sums.Write(job.statistics);
}

void Compute(const PowerCovarianceGrad& job, const Threads& threads) {
  const Edges& edges = job.powers.edges;
  const Blocks chunks = WholeQueries(edges);
  const Tile upstream = Tile::Of(job.upstream);
  threads.Share(edges.batch, [&](Tasks& clouds) HWY_ATTR {
    PowerRows rows(job.powers, MostEdges(edges));
    Tile rows_grad(MostEdges(edges), job.powers.terms());
    PowersGradient edges_grad(job.powers, job.edges_grad);
    for (int64_t cloud; clouds.Next(cloud);) {
      for (int64_t i = 0; i < chunks.count(); ++i) {
        const Chunk chunk{cloud, chunks[i], {0, edges.k}};
        rows.Make(chunk);
        MultiplySparse(rows.values, chunk.size(), upstream, rows_grad);
        edges_grad.Add(chunk, rows.values, rows_grad);
      }
      edges_grad.Finish(cloud);
    }
  });
}

}  // namespace tfpoint::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
TFPOINT_DISPATCH(EdgeMoments)
TFPOINT_DISPATCH(EdgeMomentsGrad)
TFPOINT_DISPATCH(PowerCovariance)
TFPOINT_DISPATCH(PowerCovarianceGrad)
#endif
