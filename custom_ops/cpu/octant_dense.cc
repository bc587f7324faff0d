// OEConv's second step: y = sum over octants of h[o] @ kernel[o], with h = relu(affine(rows)).
//
// h is made a chunk at a time, in cache, and made again for the gradient. On a surface many octants
// are empty and hold the point's own row, so a point with two or more of them takes the cheaper
//   y = h[own] @ sum(kernel) + sum over its other octants of (h[o] - h[own]) @ kernel[o].
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/octant_dense.cc"
#include "cpu/dispatch.h"
#include "hwy/foreach_target.h"

#include "cpu/matmul-inl.h"
#include "cpu/octant_rows-inl.h"
#include "cpu/statistics-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tfpoint::cpu::HWY_NAMESPACE {

namespace {

constexpr int kTerms = kOctants + 1;
constexpr int64_t kChunkRows = 16 * kTileRows;

// kernel[o], or its transpose, as right factors; matrix kOwnRow is the sum of the others.
Panels PackKernel(const float* kernel, int64_t channels, int64_t filters, bool transpose,
                  const Threads& threads) {
  const int64_t depth = transpose ? filters : channels, depth_stride = transpose ? 1 : filters;
  const int64_t column_stride = transpose ? filters : 1;
  const Blocks columns{transpose ? channels : filters, kPanelWidth};
  Panels packed(kTerms, depth, columns.total);
  threads.ForEach(columns.count(), [&](int64_t panel) HWY_ATTR {
    const Span span = columns[panel];
    for (int octant = 0; octant < kOctants; ++octant) {
      const float* source = kernel + octant * channels * filters + span.begin * column_stride;
      float* target = packed.at(octant, panel);
      for (int64_t k = 0; k < depth; ++k) {
        for (int64_t j = 0; j < span.size(); ++j) {
          target[k * kPanelWidth + j] = source[k * depth_stride + j * column_stride];
        }
      }
      AddRow(target, packed.panel_size(), packed.at(kOwnRow, panel));
    }
  });
  return packed;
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

  Forward(const OctantDense& job, const Panels& kernel)
      : job_(job),
        kernel_(kernel),
        stride_(PaddedStride(job.rows.channels)),
        plan_(kTilePoints, stride_),
        factors_(kChunkRows * stride_),
        products_(kChunkRows * kPanelWidth) {}

  void Run(int64_t cloud, Span tile) {
    const int64_t channels = job_.rows.channels, filters = job_.filters;
    const CloudRows rows(job_.rows, cloud, {0, channels});
    const Blocks panels{filters, kPanelWidth};
    float* y = job_.y + cloud * job_.rows.points * filters;
    std::fill(y + tile.begin * filters, y + tile.end * filters, 0.0f);
    plan_.Make(rows, job_.affine, tile);
    plan_.ForEachChunk([&](int term, const int32_t* points, int64_t count) HWY_ATTR {
      for (int64_t i = 0; i < count; ++i) {
        plan_.WriteFactor(rows, job_.affine, points[i], term, &factors_[i * stride_],
                          [](auto, int64_t, auto) HWY_ATTR {});
      }
      for (int64_t panel = 0; panel < panels.count(); ++panel) {
        const Span span = panels[panel];
        MultiplyPanel<false>({factors_.data(), stride_, 1}, count, channels,
                             {kernel_.at(term, panel)}, span.size(), products_.data(), kPanelWidth);
        for (int64_t i = 0; i < count; ++i) {
          AddRow(&products_[i * kPanelWidth], span.size(), y + points[i] * filters + span.begin);
        }
      }
    });
  }

 private:
  const OctantDense job_;
  const Panels& kernel_;
  const int64_t stride_;
  TilePlan plan_;
  Buffer<float> factors_, products_;
};

// Works on a band of h's channels, in whole panels, whose gradients no other thread touches.
class Backward {
 public:
  static constexpr int64_t kTilePoints = 256;

  Backward(const OctantDenseGrad& job, const Panels& transposed_kernel, Span band,
           Panels& kernel_grad)
      : job_(job),
        transposed_kernel_(transposed_kernel),
        kernel_grad_(kernel_grad),
        band_(band),
        affine_{job.affine.scale + band.begin, job.affine.shift + band.begin},
        stride_(PaddedStride(band.size())),
        y_stride_(PaddedStride(job.filters)),
        plan_(kTilePoints, stride_),
        y_grads_(kChunkRows * y_stride_),
        values_(kChunkRows * stride_),
        factors_(values_.size()),
        own_grads_(kTilePoints * stride_) {}

  void Run(int64_t cloud, float* shift_sums, float* scale_sums) {
    const CloudRows rows(job_.rows, cloud, band_);
    for (int32_t point = 0; point < job_.rows.points; ++point) {
      rows.ClearGradient(point, job_.rows_grad);
    }
    const Blocks tiles{job_.rows.points, kTilePoints};
    for (int64_t t = 0; t < tiles.count(); ++t) {
      plan_.Make(rows, affine_, tiles[t]);
      std::fill_n(own_grads_.begin(), tiles[t].size() * stride_, 0.0f);
      plan_.ForEachChunk([&](int term, const int32_t* points, int64_t count) HWY_ATTR {
        LoadChunk(rows, cloud, term, points, count);
        Multiply(term, count);
        for (int64_t i = 0; i < count; ++i) {
          float* own_grad = &own_grads_[(points[i] - tiles[t].begin) * stride_];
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
      CopyRow(y_grad + points[i] * job_.filters, job_.filters, &y_grads_[i * y_stride_]);
      float* value = &values_[i * stride_];
      plan_.WriteFactor(rows, affine_, points[i], term, &factors_[i * stride_],
                        [=](auto d, int64_t c, auto x) HWY_ATTR { hn::StoreU(x, d, value + c); });
    }
  }

  // Adds to the kernel's gradient, then replaces the factors with their gradients.
  void Multiply(int term, int64_t count) {
    const Blocks panels{band_.size(), kPanelWidth};
    for (int64_t p = 0; p < panels.count(); ++p) {
      const int64_t panel = band_.begin / kPanelWidth + p, width = panels[p].size();
      float* factors = &factors_[panels[p].begin];
      MultiplyPanel<true>({y_grads_.data(), 1, y_stride_}, job_.filters, count, {factors, stride_},
                          width, kernel_grad_.at(term, panel), kPanelWidth);
      MultiplyPanel<false>({y_grads_.data(), y_stride_, 1}, count, job_.filters,
                           {transposed_kernel_.at(term, panel)}, width, factors, stride_);
    }
  }

  HWY_INLINE void ScatterRow(const CloudRows& rows, int32_t point, int term, int64_t i,
                             float* own_grad, float* shift_sums, float* scale_sums) {
    const float *value = &values_[i * stride_], *factor_grad = &factors_[i * stride_];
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
  const Panels& transposed_kernel_;
  Panels& kernel_grad_;
  const Span band_;
  const Affine affine_;
  const int64_t stride_, y_stride_;
  TilePlan plan_;
  Buffer<float> y_grads_, values_, factors_, own_grads_;
};

// Adds up the shares' transposed gradients. The own row's term belongs to every octant.
void UnpackKernelGrad(const OctantDenseGrad& job, std::vector<Panels>& shares, int64_t panel) {
  Panels& total = shares[0];
  for (size_t share = 1; share < shares.size(); ++share) {
    for (int term = 0; term < kTerms; ++term) {
      AddRow(shares[share].at(term, panel), total.panel_size(), total.at(term, panel));
    }
  }
  const Span span = Blocks{job.rows.channels, kPanelWidth}[panel];
  for (int octant = 0; octant < kOctants; ++octant) {
    float* source = total.at(octant, panel);
    AddRow(total.at(kOwnRow, panel), total.panel_size(), source);
    float* target = job.kernel_grad + (octant * job.rows.channels + span.begin) * job.filters;
    for (int64_t c = 0; c < span.size(); ++c) {
      for (int64_t f = 0; f < job.filters; ++f)
        target[c * job.filters + f] = source[f * kPanelWidth + c];
    }
  }
}

}  // namespace

void Compute(const OctantDense& job, const Threads& threads) {
  const Panels kernel = PackKernel(job.kernel, job.rows.channels, job.filters, false, threads);
  const Blocks tiles{job.rows.points, Forward::kTilePoints};
  threads.Share(job.rows.batch * tiles.count(), [&](Tasks& tasks) HWY_ATTR {
    Forward forward(job, kernel);
    for (int64_t task; tasks.Next(task);)
      forward.Run(task / tiles.count(), tiles[task % tiles.count()]);
  });
}

void Compute(const OctantDenseGrad& job, const Threads& threads) {
  const int64_t batch = job.rows.batch, channels = job.rows.channels;
  const int64_t panels = CeilDiv(channels, kPanelWidth);
  const Panels kernel = PackKernel(job.kernel, channels, job.filters, true, threads);
  // The clouds are dealt into shares, each with its own gradient for the kernel, and dealt
  // beforehand so that sums are taken in one order. Spare threads split the channels as well.
  const int64_t shares = std::clamp<int64_t>(batch, 1, threads.count());
  const Blocks bands{channels, CeilDiv(panels, threads.count() / shares) * kPanelWidth};
  std::vector<Panels> kernel_grads;
  for (int64_t share = 0; share < shares; ++share)
    kernel_grads.emplace_back(kTerms, job.filters, channels);
  ChannelSums sums(batch, channels);
  threads.ForEach(shares * bands.count(), [&](int64_t task) HWY_ATTR {
    const int64_t share = task % shares;
    Backward backward(job, kernel, bands[task / shares], kernel_grads[share]);
    for (int64_t cloud = share; cloud < batch; cloud += shares) {
      backward.Run(cloud, sums.first(cloud), sums.second(cloud));
    }
  });
  threads.ForEach(panels, [&](int64_t panel) { UnpackKernelGrad(job, kernel_grads, panel); });
  sums.WriteAffineGrad(channels, job.affine_grad);
}

}  // namespace tfpoint::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
TFPOINT_DISPATCH(OctantDense)
TFPOINT_DISPATCH(OctantDenseGrad)
#endif
