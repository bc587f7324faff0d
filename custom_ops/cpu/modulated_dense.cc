// PSConv's separable form. A chunk is the j-th neighbours of some queries, which share kernel[j].
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/modulated_dense.cc"
#include "cpu/dispatch.h"
#include "hwy/foreach_target.h"

#include "cpu/edges-inl.h"
#include "cpu/products-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tfpoint::cpu::HWY_NAMESPACE {

namespace {

template <class Job>
std::vector<Tile> KernelTiles(const Job& job, Tile (*load)(const float*, int64_t, int64_t),
                              const Threads& threads) {
  const int64_t channels = job.hidden.linear.outputs;
  std::vector<Tile> tiles(job.hidden.powers.edges.k, Tile(0, 0));
  threads.ForEach(tiles.size(), [&](int64_t slot) {
    tiles[slot] =
        Products(job.bfloat16)
            .Weights(load(job.kernel + slot * channels * job.filters, channels, job.filters));
  });
  return tiles;
}

class Forward {
 public:
  Forward(const ModulatedDense& job, const std::vector<Tile>& kernel, int64_t most_queries)
      : job_(job),
        kernel_(kernel),
        hidden_(job.hidden, most_queries),
        y_(most_queries, job.filters),
        products_(job.bfloat16) {}

  void Run(int64_t cloud, Span queries) {
    const Edges& edges = job_.hidden.powers.edges;
    y_.Clear();
    for (int64_t slot = 0; slot < edges.k; ++slot) {
      const Chunk chunk{cloud, queries, {slot, slot + 1}};
      hidden_.Make(chunk);
      Modulate(chunk);
      products_.MultiplySparse<true>(hidden_.values, chunk.size(), kernel_[slot], y_);
    }
    y_.Store({0, queries.size()}, job_.y + (cloud * edges.queries + queries.begin) * job_.filters);
  }

 private:
  void Modulate(Chunk chunk) {
    const int64_t channels = job_.hidden.linear.outputs;
    ForEachEdge(job_.hidden.powers.edges, chunk, [&](int64_t row, int64_t point, int64_t) HWY_ATTR {
      float* value = hidden_.values[row];
      const float* feature = job_.features + point * channels;
      ForEachPart(channels, [=](auto part, int64_t c) HWY_ATTR {
        part.Store(hn::Mul(Relu(part.Load(value + c)), part.Load(feature + c)), value + c);
      });
    });
  }

  const ModulatedDense job_;
  const std::vector<Tile>& kernel_;
  HiddenRows hidden_;
  Tile y_;
  Products products_;
};

class Backward {
 public:
  Backward(const ModulatedDenseGrad& job, const std::vector<Tile>& transposed_kernel)
      : job_(job),
        channels_(job.hidden.linear.outputs),
        transposed_kernel_(transposed_kernel),
        hidden_(job.hidden, kChunkEdges, job.hidden_grad),
        y_grad_(kChunkEdges, job.filters),
        grads_(kChunkEdges, channels_),
        kernel_grad_(transposed_kernel.size(), Tile(channels_, job.filters)),
        products_(job.bfloat16) {}

  void Run(int64_t cloud) {
    const Edges& edges = job_.hidden.powers.edges;
    std::fill_n(job_.features_grad + cloud * edges.points * channels_, edges.points * channels_, 0);
    const Blocks blocks{edges.queries, kChunkEdges};
    for (int64_t i = 0; i < blocks.count(); ++i) {
      const int64_t count = blocks[i].size();
      y_grad_.Load(job_.y_grad + (cloud * edges.queries + blocks[i].begin) * job_.filters, count);
      for (int64_t slot = 0; slot < edges.k; ++slot) {
        const Chunk chunk{cloud, blocks[i], {slot, slot + 1}};
        hidden_.Make(chunk);
        products_.Multiply(y_grad_, count, transposed_kernel_[slot], grads_);
        BackThroughProduct(chunk);
        products_.AddOuterProducts(hidden_.values, y_grad_, count, kernel_grad_[slot]);
        hidden_.AddGradient(chunk, grads_);
      }
    }
    hidden_.Finish(cloud);
  }

  void AddSums(const Backward& other) {
    hidden_.AddLinearGrad(other.hidden_);
    for (size_t j = 0; j < kernel_grad_.size(); ++j) kernel_grad_[j].Add(other.kernel_grad_[j]);
  }

  void WriteSums() const {
    hidden_.WriteLinearGrad();
    for (size_t j = 0; j < kernel_grad_.size(); ++j) {
      kernel_grad_[j].Store({0, channels_}, job_.kernel_grad + j * channels_ * job_.filters);
    }
  }

 private:
  // Turns the hidden values into the products, and the products' gradients into the values'.
  void BackThroughProduct(Chunk chunk) {
    const int64_t channels = channels_;
    ForEachEdge(job_.hidden.powers.edges, chunk, [&](int64_t row, int64_t point, int64_t) HWY_ATTR {
      float *value = hidden_.values[row], *grad = grads_[row];
      const float* feature = job_.features + point * channels;
      float* feature_grad = job_.features_grad + point * channels;
      ForEachPart(channels, [=](auto part, int64_t c) HWY_ATTR {
        const Floats h = Relu(part.Load(value + c)), f = part.Load(feature + c);
        const Floats g = part.Load(grad + c);
        part.Add(hn::Mul(g, h), feature_grad + c);
        part.Store(hn::Mul(h, f), value + c);
        part.Store(hn::IfThenElseZero(hn::Gt(h, hn::Zero(kFloats)), hn::Mul(g, f)), grad + c);
      });
    });
  }

  const ModulatedDenseGrad job_;
  const int64_t channels_;
  const std::vector<Tile>& transposed_kernel_;
  HiddenRowsWithGrad hidden_;
  Tile y_grad_, grads_;
  std::vector<Tile> kernel_grad_;
  Products products_;
};

}  // namespace

void Compute(const ModulatedDense& job, const Threads& threads) {
  const Edges& edges = job.hidden.powers.edges;
  const std::vector<Tile> kernel = KernelTiles(job, Tile::Of, threads);
  const Blocks blocks = EvenBlocks(edges.queries, Pattern::kMostRows, kTileRows);
  threads.Share(edges.batch * blocks.count(), [&](Tasks& tasks) HWY_ATTR {
    Forward forward(job, kernel, blocks.size);
    for (int64_t task; tasks.Next(task);) {
      forward.Run(task / blocks.count(), blocks[task % blocks.count()]);
    }
  });
}

void Compute(const ModulatedDenseGrad& job, const Threads& threads) {
  const std::vector<Tile> kernel = KernelTiles(job, Tile::OfTranspose, threads);
  const auto workers =
      threads.Deal(job.hidden.powers.edges.batch, [&]() HWY_ATTR { return Backward(job, kernel); });
  for (size_t i = 1; i < workers.size(); ++i) workers[0]->AddSums(*workers[i]);
  workers[0]->WriteSums();
}

}  // namespace tfpoint::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
TFPOINT_DISPATCH(ModulatedDense)
TFPOINT_DISPATCH(ModulatedDenseGrad)
#endif
