// The end of a shared MLP and its max over the neighbours. One neighbour wins each filter, so the
// gradient of the last product costs a k-th of the product.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/dense_max.cc"
#include "cpu/dispatch.h"
#include "hwy/foreach_target.h"

#include "cpu/covariance-inl.h"
#include "cpu/edges-inl.h"
#include "cpu/products-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tfpoint::cpu::HWY_NAMESPACE {

namespace {

// Makes a chunk of hidden values, with a column of ones after them.
HWY_INLINE void MakeActivated(HiddenRows& hidden, Chunk chunk) {
  hidden.Make(chunk);
  const int64_t channels = hidden.values.columns() - 1;
  for (int64_t i = 0; i < chunk.size(); ++i) {
    float* row = hidden.values[i];
    for (int64_t c = 0; c < channels; c += kLanes) {
      hn::Store(Relu(hn::Load(kFloats, row + c)), kFloats, row + c);
    }
    row[channels] = 1;
  }
}

class Forward {
 public:
  Forward(const DenseMax& job, const Tile& kernel)
      : sums(job.hidden.linear.outputs),
        job_(job),
        edges_(job.hidden.powers.edges),
        kernel_(kernel),
        hidden_(job.hidden, MostEdges(edges_)),
        candidates_(MostEdges(edges_), job.filters),
        products_(job.bfloat16) {}

  void Run(int64_t task) {
    Stretches(edges_).ForEachChunk(task, [&](Chunk chunk) HWY_ATTR {
      MakeActivated(hidden_, chunk);
      products_.MultiplySparse(hidden_.values, chunk.size(), kernel_, candidates_);
      for (int64_t i = 0; i < chunk.queries.size(); ++i) {
        Pool(candidates_[i * edges_.k], chunk.cloud * edges_.queries + chunk.queries.begin + i);
      }
      if (job_.measure) sums.Add(hidden_.values, chunk.size());
    });
  }

  CovarianceSums sums;

 private:
  // The sum is there to pass on a NaN, which the comparisons would drop.
  HWY_INLINE void Pool(const float* rows, int64_t query) const {
    const int64_t k = edges_.k, stride = candidates_.stride(), at = query * job_.filters;
    ForEachPart(job_.filters, [&](auto part, int64_t f) HWY_ATTR {
      Floats best = hn::Load(kFloats, rows + f), sum = best;
      Ints winner = hn::Zero(kInts);
      for (int32_t slot = 1; slot < k; ++slot) {
        const Floats value = hn::Load(kFloats, rows + slot * stride + f);
        const auto better = hn::RebindMask(kInts, hn::Gt(value, best));
        winner = hn::IfThenElse(better, hn::Set(kInts, slot), winner);
        best = hn::Max(best, value);
        sum = hn::Add(sum, value);
      }
      part.Store(hn::IfThenElse(hn::IsNaN(sum), sum, best), job_.y + at + f);
      hn::StoreN(winner, kInts, job_.winners + at + f, part.count);
    });
  }

  const DenseMax job_;
  const Edges edges_;
  const Tile& kernel_;
  HiddenRows hidden_;
  Tile candidates_;
  Products products_;
};

class Backward {
 public:
  Backward(const DenseMaxGrad& job, const Tile& transposed_kernel, const Tile& upstream)
      : job_(job),
        edges_(job.hidden.powers.edges),
        channels_(job.hidden.linear.outputs),
        transposed_kernel_(transposed_kernel),
        upstream_(upstream),
        hidden_(job.hidden, MostEdges(edges_), job.hidden_grad),
        grads_(MostEdges(edges_), channels_),
        transposed_kernel_grad_(job.filters, channels_),
        active_(job.filters) {}

  void Run(int64_t cloud) {
    const Blocks chunks = WholeQueries(edges_);
    for (int64_t i = 0; i < chunks.count(); ++i) {
      const Chunk chunk{cloud, chunks[i], {0, edges_.k}};
      MakeActivated(hidden_, chunk);
      MultiplySparse(hidden_.values, chunk.size(), upstream_, grads_);
      for (int64_t q = 0; q < chunk.queries.size(); ++q) {
        AddWinners(q * edges_.k, cloud * edges_.queries + chunk.queries.begin + q);
      }
      MaskByRelu(chunk.size());
      hidden_.AddGradient(chunk, grads_);
    }
    hidden_.Finish(cloud);
  }

  void AddSums(const Backward& other) {
    hidden_.AddLinearGrad(other.hidden_);
    transposed_kernel_grad_.Add(other.transposed_kernel_grad_);
  }

  void WriteSums() const {
    hidden_.WriteLinearGrad();
    for (int64_t c = 0; c < channels_; ++c) {
      for (int64_t f = 0; f < job_.filters; ++f) {
        job_.kernel_grad[c * job_.filters + f] = transposed_kernel_grad_[f][c];
      }
    }
  }

 private:
  void AddWinners(int64_t first_row, int64_t query) {
    const float* y_grad = job_.y_grad + query * job_.filters;
    const int32_t* winners = job_.winners + query * job_.filters;
    // A ReLU leaves many gradients zero, at random. A list of the rest costs no missed branches.
    int64_t count = 0;
    for (int32_t f = 0; f < job_.filters; ++f) {
      active_[count] = f;
      count += y_grad[f] != 0;
    }
    const int64_t channels = channels_;
    for (int64_t i = 0; i < count; ++i) {
      const int64_t f = active_[i], row = first_row + winners[f];
      const Floats g = hn::Set(kFloats, y_grad[f]);
      const float *weights = transposed_kernel_[f], *value = hidden_.values[row];
      float *weights_grad = transposed_kernel_grad_[f], *grad = grads_[row];
      for (int64_t c = 0; c < channels; c += kLanes) {
        AddScaled(g, weights + c, grad + c);
        AddScaled(g, value + c, weights_grad + c);
      }
    }
  }

  static HWY_INLINE void AddScaled(Floats factor, const float* source, float* target) {
    const Floats sum = hn::MulAdd(factor, hn::Load(kFloats, source), hn::Load(kFloats, target));
    hn::Store(sum, kFloats, target);
  }

  void MaskByRelu(int64_t count) {
    const int64_t channels = channels_;
    for (int64_t i = 0; i < count; ++i) {
      const float* value = hidden_.values[i];
      float* grad = grads_[i];
      for (int64_t c = 0; c < channels; c += kLanes) {
        const auto passed = hn::Gt(hn::Load(kFloats, value + c), hn::Zero(kFloats));
        hn::Store(hn::IfThenElseZero(passed, hn::Load(kFloats, grad + c)), kFloats, grad + c);
      }
    }
  }

  const DenseMaxGrad job_;
  const Edges edges_;
  const int64_t channels_;
  const Tile &transposed_kernel_, &upstream_;
  HiddenRowsWithGrad hidden_;
  Tile grads_, transposed_kernel_grad_;
  Buffer<int32_t> active_;
};

}  // namespace

void Compute(const DenseMax& job, const Threads& threads) {
  const Tile kernel =
      Products(job.bfloat16).Weights(Tile::Of(job.kernel, job.hidden.linear.outputs, job.filters));
  const auto workers = threads.Deal(Stretches(job.hidden.powers.edges).count(),
                                    [&]() HWY_ATTR { return Forward(job, kernel); });
  for (size_t i = 1; i < workers.size(); ++i) workers[0]->sums.Add(workers[i]->sums);
  workers[0]->sums.Write(job.statistics);
}

void Compute(const DenseMaxGrad& job, const Threads& threads) {
  const Tile kernel = Tile::OfTranspose(job.kernel, job.hidden.linear.outputs, job.filters);
  const Tile upstream = Tile::Of(job.upstream);
  const auto workers = threads.Deal(job.hidden.powers.edges.batch,
                                    [&]() HWY_ATTR { return Backward(job, kernel, upstream); });
  for (size_t i = 1; i < workers.size(); ++i) workers[0]->AddSums(*workers[i]);
  workers[0]->WriteSums();
}

}  // namespace tfpoint::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
TFPOINT_DISPATCH(DenseMax)
TFPOINT_DISPATCH(DenseMaxGrad)
#endif
