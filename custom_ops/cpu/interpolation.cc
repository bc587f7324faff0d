// The weights of an interpolation. Its search is a Knn, and its sum a Gather.
#include "cpu/kernels.h"

namespace tfpoint::cpu {

void Run(const InverseDistanceWeights& job, const Threads& threads) {
  const Blocks blocks{job.rows, 4096};
  threads.ForEach(blocks.count(), [&](int64_t block) {
    for (int64_t row = blocks[block].begin, end = blocks[block].end; row < end; ++row) {
      const float* squared = job.squared_distances + row * job.slots;
      float* weights = job.weights + row * job.slots;
      // Weights relative to the nearest point's neither overflow nor depend on the units.
      float sum = 0;
      for (int64_t slot = 0; slot < job.slots; ++slot) {
        const float relative = squared[slot] == squared[0] ? 1 : squared[0] / squared[slot];
        sum += weights[slot] = slot < job.counts[row] ? relative : 0;
      }
      for (int64_t slot = 0; slot < job.slots; ++slot) weights[slot] /= std::max(sum, 1.0f);
    }
  });
}

}  // namespace tfpoint::cpu
