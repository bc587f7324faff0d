// OEConv's second step: y = sum over octants of h[o] @ kernel[o], with h = relu(affine(rows)).
//
// h is made a chunk at a time, in cache, and made again for the gradient. On a surface many octants
// are empty and hold the point's own row, so a point with two or more of them takes the cheaper
//   y = h[own] @ sum(kernel) + sum over its other octants of (h[o] - h[own]) @ kernel[o].
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/octant_dense.cc"
#include "cpu/dispatch.h"
#include "hwy/foreach_target.h"

#include "cpu/octant_rows-inl.h"
#include "cpu/products-inl.h"
#include "cpu/statistics-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tfpoint::cpu::HWY_NAMESPACE {

namespace {

constexpr int kTerms = kOctants + 1;
constexpr int64_t kChunkRows = 16 * kTileRows;

// A band of each kernel[o]'s rows as a right factor, through `load`. Term kOwnRow is their sum.
template <class Job>
std::vector<Tile> KernelTerms(const Job& job, Span band,
                              Tile (*load)(const float*, int64_t, int64_t),
                              const Threads& threads) {
  const int64_t size = band.size() * job.filters, step = job.rows.channels * job.filters;
  const float* kernel = job.kernel + band.begin * job.filters;
  std::vector<Tile> terms(kTerms, Tile(0, 0));
  const auto pack = [&](const float* source) HWY_ATTR {
    return Products(job.bfloat16).Weights(load(source, band.size(), job.filters));
  };
  threads.ForEach(kTerms, [&](int64_t task) HWY_ATTR {
    const int64_t term = kOwnRow - task;  // the longest task first
    if (term != kOwnRow) {
      terms[term] = pack(kernel + term * step);
      return;
    }
    Buffer<float> sum(size);
    for (int octant = 0; octant < kOctants; ++octant) {
      AddRow(kernel + octant * step, size, sum.data());
    }
    terms[term] = pack(sum.data());
  });
  return terms;
}

// For a tile of points: which of them need each term, and h[own] (zero where it goes unused).
class TilePlan {
 public:
  TilePlan(int64_t most_points, int64_t stride)
      : most_points_(most_points),
        stride_(stride),
        points_(kTerms * most_points),
        own_(most_points * stride) {}

  void Make(const CloudRows& rows, Affine affine, Span tile) {
    first_ = tile.begin;
    std::fill_n(counts_, kTerms, 0);
    for (int32_t point = tile.begin; point < tile.end; ++point) {
      const unsigned empty = rows.EmptyOctants(point);
      const bool uses_own = hwy::PopCount(empty) >= 2;
      const unsigned needed = uses_own ? ~empty : 0xFF;
      for (int term = 0; term < kTerms; ++term) {
        points_[term * most_points_ + counts_[term]] = point;
        counts_[term] += needed >> term & 1;
      }
      float* own = own_.data() + (point - first_) * stride_;
      if (!uses_own) {
        std::fill_n(own, stride_, 0.0f);
        continue;
      }
      rows.Read(point, kOwnRow, [=](auto d, int64_t c, auto x) HWY_ATTR {
        hn::StoreU(Relu(ApplyAffine(affine, d, c, x)), d, own + c);
      });
    }
  }

  // Calls visit(term, points, count) for each chunk of each term; the own row's term comes last.
  template <class Visit>
  HWY_INLINE void ForEachChunk(const Visit& visit) const {
    for (int term = 0; term < kTerms; ++term) {
      const Blocks chunks{counts_[term], kChunkRows};
      for (int64_t i = 0; i < chunks.count(); ++i) {
        visit(term, &points_[term * most_points_ + chunks[i].begin], chunks[i].size());
      }
    }
  }

  // Writes a term's left factor for one point, and calls also(tag, channel, row value) along it.
  template <class Also>
  HWY_INLINE void WriteFactor(const CloudRows& rows, Affine affine, int32_t point, int term,
                              float* factor, const Also also) const {
    const float* own = own_.data() + (point - first_) * stride_;
    const bool is_own = term == kOwnRow;
    rows.Read(point, term, [=](auto d, int64_t c, auto x) HWY_ATTR {
      const auto h = Relu(ApplyAffine(affine, d, c, x));
      hn::StoreU(is_own ? h : hn::Sub(h, hn::LoadU(d, own + c)), d, factor + c);
      also(d, c, x);
    });
  }

 private:
  const int64_t most_points_, stride_;
  int64_t first_ = 0, counts_[kTerms];
  Buffer<int32_t> points_;
  Buffer<float> own_;
};

class Forward {
 public:
  static constexpr int64_t kTilePoints = 256;

  Forward(const OctantDense& job, const std::vector<Tile>& kernel)
      : job_(job),
        kernel_(kernel),
        plan_(kTilePoints, PaddedStride(job.rows.channels)),
        factors_(kChunkRows, job.rows.channels),
        terms_(kChunkRows, job.filters),
        products_(job.bfloat16) {}

  void Run(int64_t cloud, Span tile) {
    const int64_t channels = job_.rows.channels, filters = job_.filters;
    const CloudRows rows(job_.rows, cloud, {0, channels});
    float* y = job_.y + cloud * job_.rows.points * filters;
    std::fill(y + tile.begin * filters, y + tile.end * filters, 0.0f);
    plan_.Make(rows, job_.affine, tile);
    plan_.ForEachChunk([&](int term, const int32_t* points, int64_t count) HWY_ATTR {
      for (int64_t i = 0; i < count; ++i) {
        plan_.WriteFactor(rows, job_.affine, points[i], term, factors_[i],
                          [](auto, int64_t, auto) HWY_ATTR {});
      }
      products_.MultiplySparse(factors_, count, kernel_[term], terms_);
      for (int64_t i = 0; i < count; ++i) AddRow(terms_[i], filters, y + points[i] * filters);
    });
  }

 private:
  const OctantDense job_;
  const std::vector<Tile>& kernel_;
  TilePlan plan_;
  Tile factors_, terms_;
  Products products_;
};

// Works on a band of h's channels, whose gradients no other thread touches in these clouds.
class Backward {
 public:
  static constexpr int64_t kTilePoints = 256;

  Backward(const OctantDenseGrad& job, const std::vector<Tile>& transposed_kernel, Span band)
      : job_(job),
        transposed_kernel_(transposed_kernel),
        band_(band),
        affine_{job.affine.scale + band.begin, job.affine.shift + band.begin},
        plan_(kTilePoints, PaddedStride(band.size())),
        y_grads_(kChunkRows, job.filters),
        values_(kChunkRows, band.size()),
        factors_(kChunkRows, band.size()),
        own_grads_(kTilePoints, band.size()),
        products_(job.bfloat16) {
    for (int term = 0; term < kTerms; ++term) kernel_grad_.emplace_back(band.size(), job.filters);
  }

  // The own row's term belongs to every octant.
  void AddKernelGrad(int octant) const {
    float* target = job_.kernel_grad + (octant * job_.rows.channels + band_.begin) * job_.filters;
    for (int64_t c = 0; c < band_.size(); ++c) {
      for (int term : {octant, kOwnRow}) {
        AddRow(kernel_grad_[term][c], job_.filters, target + c * job_.filters);
      }
    }
  }

  void Run(int64_t cloud, float* shift_sums, float* scale_sums) {
    const CloudRows rows(job_.rows, cloud, band_);
    for (int32_t point = 0; point < job_.rows.points; ++point) {
      rows.ClearGradient(point, job_.rows_grad);
    }
    const Blocks tiles{job_.rows.points, kTilePoints};
    for (int64_t t = 0; t < tiles.count(); ++t) {
      plan_.Make(rows, affine_, tiles[t]);
      own_grads_.Clear();
      plan_.ForEachChunk([&](int term, const int32_t* points, int64_t count) HWY_ATTR {
        LoadChunk(rows, cloud, term, points, count);
        products_.AddOuterProducts(factors_, y_grads_, count, kernel_grad_[term]);
        // The factors give way to their gradients.
        products_.Multiply(y_grads_, count, transposed_kernel_[term], factors_);
        for (int64_t i = 0; i < count; ++i) {
          float* own_grad = own_grads_[points[i] - tiles[t].begin];
          ScatterRow(rows, points[i], term, i, own_grad, shift_sums + band_.begin,
                     scale_sums + band_.begin);
        }
      });
    }
  }

 private:
  void LoadChunk(const CloudRows& rows, int64_t cloud, int term, const int32_t* points,
                 int64_t count) {
    const float* y_grad = job_.y_grad + cloud * job_.rows.points * job_.filters;
    for (int64_t i = 0; i < count; ++i) {
      CopyRow(y_grad + points[i] * job_.filters, job_.filters, y_grads_[i]);
      float* value = values_[i];
      plan_.WriteFactor(rows, affine_, points[i], term, factors_[i],
                        [=](auto d, int64_t c, auto x) HWY_ATTR { hn::StoreU(x, d, value + c); });
    }
  }

  HWY_INLINE void ScatterRow(const CloudRows& rows, int32_t point, int term, int64_t i,
                             float* own_grad, float* shift_sums, float* scale_sums) {
    const float *value = values_[i], *factor_grad = factors_[i];
    const Affine affine = affine_;
    rows.AddGradient(point, term, job_.rows_grad, [=](auto d, int64_t c) HWY_ATTR {
      auto h_grad = hn::LoadU(d, factor_grad + c);
      if (term == kOwnRow) {
        h_grad = hn::Sub(h_grad, hn::LoadU(d, own_grad + c));
      } else {
        AddTo(h_grad, d, own_grad + c);
      }
      return BackThroughRelu(affine, d, c, hn::LoadU(d, value + c), h_grad, shift_sums, scale_sums);
    });
  }

  const OctantDenseGrad job_;
  const std::vector<Tile>& transposed_kernel_;
  const Span band_;
  const Affine affine_;
  TilePlan plan_;
  Tile y_grads_, values_, factors_, own_grads_;
  std::vector<Tile> kernel_grad_;
  Products products_;
};

}  // namespace

void Compute(const OctantDense& job, const Threads& threads) {
  const std::vector<Tile> kernel = KernelTerms(job, {0, job.rows.channels}, Tile::Of, threads);
  const Blocks tiles{job.rows.points, Forward::kTilePoints};
  threads.Share(job.rows.batch * tiles.count(), [&](Tasks& tasks) HWY_ATTR {
    Forward forward(job, kernel);
    for (int64_t task; tasks.Next(task);)
      forward.Run(task / tiles.count(), tiles[task % tiles.count()]);
  });
}

void Compute(const OctantDenseGrad& job, const Threads& threads) {
  const int64_t batch = job.rows.batch, channels = job.rows.channels;
  // The clouds are dealt into shares, each with its own gradient for the kernel, and dealt
  // beforehand so that sums are taken in one order. Spare threads split the channels as well.
  const int64_t shares = std::clamp<int64_t>(batch, 1, threads.count());
  const Blocks bands{channels, RoundUp(CeilDiv(channels, threads.count() / shares), kPanelWidth)};
  std::vector<std::vector<Tile>> kernels;
  for (int64_t band = 0; band < bands.count(); ++band) {
    kernels.push_back(KernelTerms(job, bands[band], Tile::OfTranspose, threads));
  }
  ChannelSums sums(batch, channels);
  std::vector<std::unique_ptr<Backward>> workers(shares * bands.count());
  threads.ForEach(workers.size(), [&](int64_t task) HWY_ATTR {
    workers[task] = std::make_unique<Backward>(job, kernels[task / shares], bands[task / shares]);
    for (int64_t cloud = task % shares; cloud < batch; cloud += shares) {
      workers[task]->Run(cloud, sums.first(cloud), sums.second(cloud));
    }
  });
  threads.ForEach(kOctants, [&](int64_t octant) {
    std::fill_n(job.kernel_grad + octant * channels * job.filters, channels * job.filters, 0.0f);
    for (const auto& worker : workers) worker->AddKernelGrad(octant);
  });
  sums.WriteAffineGrad(channels, job.affine_grad);
}

}  // namespace tfpoint::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
TFPOINT_DISPATCH(OctantDense)
TFPOINT_DISPATCH(OctantDenseGrad)
#endif
