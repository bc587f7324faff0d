// Memory for arrays as long as a cloud.
#pragma once

#include <sys/mman.h>

#include <memory>

#include "cpu/buffer.h"

namespace tfpoint::cpu {

constexpr size_t kHugePage = 1 << 21;

// A large array is fresh memory, and faulting it in 4 kB at a time takes longer than filling it.
inline void AskForHugePages([[maybe_unused]] void* data, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
  if (std::align(kHugePage, kHugePage, data, bytes)) {
    madvise(data, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  }
#endif
}

// At a million points, zeroing and page faults would cost as much as building the tree.
template <class T>
struct ColumnAllocator : CacheLineAllocator<T> {
  static bool IsHuge(size_t count) { return count * sizeof(T) >= kHugePage; }

  T* allocate(size_t count) {
    if (!IsHuge(count)) return CacheLineAllocator<T>::allocate(count);
    const size_t bytes = (count * sizeof(T) + kHugePage - 1) / kHugePage * kHugePage;
    void* data = operator new(bytes, std::align_val_t{kHugePage});
    AskForHugePages(data, bytes);
    return static_cast<T*>(data);
  }

  void deallocate(T* data, size_t count) {
    if (!IsHuge(count)) return CacheLineAllocator<T>::deallocate(data, count);
    operator delete(data, std::align_val_t{kHugePage});
  }

  void construct(T* place) { new (place) T; }
};

// Unlike a Buffer, it does not start as zeros.
template <class T>
using Column = std::vector<T, ColumnAllocator<T>>;

}  // namespace tfpoint::cpu
