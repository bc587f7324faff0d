// The geometric rules that every device follows, so that all agree to the last bit.
// Compile with floating-point contraction off: a fused multiply-add changes the distances.
#pragma once

#include <cfloat>
#include <cstdint>

#ifdef __CUDACC__
#define TFPOINT_INLINE __host__ __device__ __forceinline__
#else
#define TFPOINT_INLINE inline
#endif

namespace tfpoint {

constexpr int kOctants = 8;

struct Point {
  float x, y, z;
};

TFPOINT_INLINE bool IsFinite(float value) { return -FLT_MAX <= value && value <= FLT_MAX; }

TFPOINT_INLINE bool IsFinite(Point p) { return IsFinite(p.x) && IsFinite(p.y) && IsFinite(p.z); }

TFPOINT_INLINE float SquaredDistance(Point a, Point b) {
  const float dx = a.x - b.x, dy = a.y - b.y, dz = a.z - b.z;
  return (dx * dx + dy * dy) + dz * dz;
}

TFPOINT_INLINE int Octant(Point neighbor, Point center) {
  return 4 * (neighbor.x - center.x > 0) + 2 * (neighbor.y - center.y > 0) +
         (neighbor.z - center.z > 0);
}

// How many of a cloud's `size` rows are real. `lengths` may be null.
TFPOINT_INLINE int32_t RealLength(const int32_t* lengths, int64_t cloud, int32_t size) {
  if (lengths == nullptr || lengths[cloud] > size) return size;
  return lengths[cloud] < 0 ? 0 : lengths[cloud];
}

// A padded batch of clouds.
struct Clouds {
  const float* xyz;        // [batch, size, 3]
  const int32_t* lengths;  // [batch], or null
  int64_t batch;
  int32_t size;

  TFPOINT_INLINE Point At(int64_t cloud, int32_t index) const {
    const float* p = xyz + (cloud * size + index) * 3;
    return {p[0], p[1], p[2]};
  }

  TFPOINT_INLINE int32_t Length(int64_t cloud) const { return RealLength(lengths, cloud, size); }

  TFPOINT_INLINE bool IsReal(int64_t cloud, int32_t index) const {
    return index < Length(cloud) && IsFinite(At(cloud, index));
  }
};

// The results of a search: a row of `slots` neighbours for each query, or for each of its octants.
struct Neighbors {
  int32_t* indices;          // [rows, slots]
  int32_t* counts;           // [rows]
  float* squared_distances;  // [rows, slots]
  int32_t slots;

  TFPOINT_INLINE void Set(int64_t row, int32_t slot, int32_t index, float squared_distance) const {
    indices[row * slots + slot] = index;
    squared_distances[row * slots + slot] = squared_distance;
  }

  // Which of several threads that end a row together this one is.
  struct Share {
    int32_t member, members;
  };

  // Ends a row of `count` hits. `filler` takes the spare slots.
  TFPOINT_INLINE void FillWith(int64_t row, int32_t count, int32_t filler,
                               float squared_distance = 0, Share share = {0, 1}) const {
    if (share.member == 0) counts[row] = count;
    for (int32_t slot = count + share.member; slot < slots; slot += share.members) {
      Set(row, slot, filler, squared_distance);
    }
  }

  // Ends a row of `count` hits. The first hit takes the spare slots, or index 0 if there is none.
  TFPOINT_INLINE void FillWithFirst(int64_t row, int32_t count, Share share = {0, 1}) const {
    if (count == 0) return FillWith(row, 0, 0, 0, share);
    FillWith(row, count, indices[row * slots], squared_distances[row * slots], share);
  }

  // Adds a hit to a row that holds `count`, nearest first, and returns the new count.
  // Hits must come in index order: the strict comparisons then give a tie to the lower index.
  TFPOINT_INLINE int32_t InsertByDistance(int64_t row, int32_t count, int32_t index,
                                          float squared_distance) const {
    const float* distances = squared_distances + row * slots;
    if (count == slots && !(squared_distance < distances[slots - 1])) return count;
    int32_t slot = count < slots ? count++ : slots - 1;
    for (; slot > 0 && squared_distance < distances[slot - 1]; --slot) {
      Set(row, slot, indices[row * slots + slot - 1], distances[slot - 1]);
    }
    Set(row, slot, index, squared_distance);
    return count;
  }
};

}  // namespace tfpoint
