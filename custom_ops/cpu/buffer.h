// Scratch memory for the kernels.
#pragma once

#include <cstddef>
#include <new>
#include <vector>

namespace tfpoint::cpu {

// A vector load that straddles two cache lines costs twice as much.
template <class T>
struct CacheLineAllocator {
  using value_type = T;
  static constexpr std::align_val_t kAlignment{64};

  T* allocate(size_t count) { return static_cast<T*>(operator new(count * sizeof(T), kAlignment)); }
  void deallocate(T* data, size_t) { operator delete(data, kAlignment); }
  bool operator==(const CacheLineAllocator&) const { return true; }
  bool operator!=(const CacheLineAllocator&) const { return false; }
};

template <class T>
using Buffer = std::vector<T, CacheLineAllocator<T>>;

}  // namespace tfpoint::cpu
