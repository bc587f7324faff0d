// A linear map of each row. Unlike TensorFlow's, it skips the zeros that a ReLU leaves in the rows.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/dense.cc"
#include "cpu/dispatch.h"
#include "hwy/foreach_target.h"

#include <utility>

#include "cpu/sparse-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tfpoint::cpu::HWY_NAMESPACE {

namespace {

// The kernel is cut into bands of columns, so that a band and its products stay in cache.
Blocks Bands(int64_t filters) { return EvenBlocks(filters, 256, 64); }

Blocks Chunks(Matrix x) { return EvenBlocks(x.rows, Pattern::kMostRows, kTileRows); }

class Backward {
 public:
  Backward(const DenseGrad& job, const std::vector<Tile>& transposed_kernel)
      : job_(job),
        transposed_kernel_(transposed_kernel),
        bands_(Bands(job.filters)),
        chunks_(Chunks(job.x)),
        x_(chunks_.size, job.x.channels),
        x_grad_(chunks_.size, job.x.channels),
        y_grad_(chunks_.size, bands_[0].size()) {
    for (int64_t band = 0; band < bands_.count(); ++band) {
      kernel_grad_.emplace_back(job.x.channels, bands_[band].size());
    }
  }

  void Run(int64_t chunk) {
    const Span rows = chunks_[chunk];
    x_.Load(job_.x.data + rows.begin * job_.x.channels, rows.size());
    x_grad_.Clear();
    for (int64_t band = 0; band < bands_.count(); ++band) {
      y_grad_.LoadBand(job_.y_grad + rows.begin * job_.filters, rows.size(), job_.filters,
                       bands_[band]);
      AddSparseOuterProducts(x_, y_grad_, rows.size(), kernel_grad_[band]);
      Multiply<true>(y_grad_, rows.size(), transposed_kernel_[band], x_grad_);
    }
    x_grad_.Store({0, rows.size()}, job_.x_grad + rows.begin * job_.x.channels);
  }

  void AddKernelGrad(Span channels) const {
    for (int64_t band = 0; band < bands_.count(); ++band) {
      const Span columns = bands_[band];
      for (int64_t c = channels.begin; c < channels.end; ++c) {
        AddRow(kernel_grad_[band][c], columns.size(),
               job_.kernel_grad + c * job_.filters + columns.begin);
      }
    }
  }

 private:
  const DenseGrad job_;
  const std::vector<Tile>& transposed_kernel_;
  const Blocks bands_, chunks_;
  Tile x_, x_grad_, y_grad_;
  std::vector<Tile> kernel_grad_;
};

}  // namespace

void Compute(const Dense& job, const Threads& threads) {
  const Blocks bands = Bands(job.filters), chunks = Chunks(job.x);
  threads.Share(bands.count() * chunks.count(), [&](Tasks& tasks) HWY_ATTR {
    Tile x(chunks.size, job.x.channels), y(chunks.size, bands[0].size());
    Tile kernel(job.x.channels, bands[0].size());
    for (int64_t task, loaded = -1; tasks.Next(task);) {
      const int64_t band = task / chunks.count();
      const Span rows = chunks[task % chunks.count()], columns = bands[band];
      if (std::exchange(loaded, band) != band) {
        kernel.LoadBand(job.kernel, job.x.channels, job.filters, columns);
      }
      x.Load(job.x.data + rows.begin * job.x.channels, rows.size());
      MultiplySparse(x, rows.size(), kernel, y);
      y.StoreBand(job.y + rows.begin * job.filters, rows.size(), job.filters, columns);
    }
  });
}

void Compute(const DenseGrad& job, const Threads& threads) {
  const Blocks bands = Bands(job.filters);
  std::vector<Tile> kernel(bands.count(), Tile(0, 0));
  threads.ForEach(bands.count(), [&](int64_t band) HWY_ATTR {
    kernel[band] = Tile::OfTransposedBand(job.kernel, job.x.channels, job.filters, bands[band]);
  });
  const auto workers =
      threads.Deal(Chunks(job.x).count(), [&]() HWY_ATTR { return Backward(job, kernel); });
  const Blocks channels{job.x.channels, 16};
  threads.ForEach(channels.count(), [&](int64_t i) HWY_ATTR {
    const Span span = channels[i];
    std::fill_n(job.kernel_grad + span.begin * job.filters, span.size() * job.filters, 0.0f);
    for (const auto& worker : workers) worker->AddKernelGrad(span);
  });
}

}  // namespace tfpoint::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
TFPOINT_DISPATCH(Dense)
TFPOINT_DISPATCH(DenseGrad)
#endif
