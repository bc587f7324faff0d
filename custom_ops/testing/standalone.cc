// The CUDA kernels behind a C interface, to check and time them with no TensorFlow.
#include <exception>
#include <string>

#include "cuda/kernels.h"

namespace {

struct Resources {
  void* stream;
  void* (*allocate)(size_t bytes);
  bool deterministic;
};

class LentStream : public tfpoint::cuda::Stream {
 public:
  explicit LentStream(Resources resources) : resources_(resources) {}
  void* handle() const override { return resources_.stream; }
  bool deterministic() const override { return resources_.deterministic; }

 private:
  void* Allocate(size_t bytes) override { return resources_.allocate(bytes); }

  const Resources resources_;
};

// Returns null, or what went wrong.
template <class Job>
const char* Try(const Job* job, size_t job_size, const Resources* resources) {
  if (job_size != sizeof(Job)) return "The caller's struct differs from the one in jobs.h.";
  static std::string failure;
  try {
    LentStream stream(*resources);
    tfpoint::cuda::Run(*job, stream);
    return nullptr;
  } catch (const std::exception& error) {
    return (failure = error.what()).c_str();
  }
}

}  // namespace

#define TFPOINT_EXPORT(Job)                                             \
  extern "C" const char* Run##Job(const tfpoint::Job* job, size_t size, \
                                  const Resources* resources) {         \
    return Try(job, size, resources);                                   \
  }

TFPOINT_EXPORT(FarthestPointSample)
TFPOINT_EXPORT(Knn)
TFPOINT_EXPORT(BallQuery)
TFPOINT_EXPORT(OctantSearch)
TFPOINT_EXPORT(Gather)
TFPOINT_EXPORT(GatherGrad)
TFPOINT_EXPORT(TopKPool)
TFPOINT_EXPORT(TopKPoolGrad)
