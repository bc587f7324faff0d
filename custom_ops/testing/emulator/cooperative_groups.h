// Stands in for CUDA's header of this name.
#pragma once

#include "cuda_runtime.h"

namespace cooperative_groups {

struct this_grid {
  void sync() const { emulator::MeetGrid(); }
};

}  // namespace cooperative_groups
