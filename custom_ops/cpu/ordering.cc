// The order of a cloud's points by their hashes. tfpoint/ops/portable/ordering.py gives the same.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "cpu/kernels.h"

namespace tfpoint::cpu {
namespace {

constexpr int kBitsPerSide = 8, kCellBits = 3 * kBitsPerSide, kHashBits = 62;
constexpr float kCellsPerSide = 1 << kBitsPerSide;

// The finaliser of SplitMix64 (Steele, Lea and Flood, 2014), with shifts that keep the sign.
uint64_t Hash(const float* row, int64_t channels) {
  uint64_t sum = 0;
  for (int64_t c = 0; c < channels; ++c) {
    int32_t bits = 0;
    if (row[c] != 0) std::memcpy(&bits, row + c, sizeof bits);
    uint64_t mixed = int64_t{bits} + uint64_t(c + 1) * 0x9E3779B97F4A7C15u;
    mixed = (mixed ^ int64_t(mixed) >> 30) * 0xBF58476D1CE4E5B9u;
    sum += (mixed ^ int64_t(mixed) >> 27) * 0x94D049BB133111EBu;
  }
  return sum & ((uint64_t{1} << kHashBits) - 1);
}

// Moves bit i of a byte to bit 3i.
uint64_t Spread(uint32_t x) {
  x = (x | x << 8) & 0x00F00F;
  x = (x | x << 4) & 0x0C30C3;
  return (x | x << 2) & 0x249249;
}

struct Entry {
  uint64_t key;
  int32_t point;
  bool operator<(const Entry& other) const {
    return key != other.key ? key > other.key : point < other.point;
  }
};

void PutCellsFirst(const float* rows, int64_t channels, bool adjacent,
                   std::vector<Entry>& entries) {
  float low[3] = {INFINITY, INFINITY, INFINITY}, high[3] = {-INFINITY, -INFINITY, -INFINITY};
  for (const Entry& entry : entries) {
    for (int a = 0; a < 3; ++a) {
      low[a] = std::min(low[a], rows[entry.point * channels + a]);
      high[a] = std::max(high[a], rows[entry.point * channels + a]);
    }
  }
  const float scale =
      kCellsPerSide / std::max({high[0] - low[0], high[1] - low[1], high[2] - low[2], 1e-30f});
  for (Entry& entry : entries) {
    float cell[3];
    uint64_t along_curve = 0;
    for (int a = 0; a < 3; ++a) {
      const float rounded = std::rint((rows[entry.point * channels + a] - low[a]) * scale);
      cell[a] = rounded > 0 && rounded <= kCellsPerSide ? rounded : 0;
      along_curve = along_curve << 1 | Spread(std::min(cell[a], kCellsPerSide - 1));
    }
    const uint64_t number = adjacent ? along_curve : Hash(cell, 3) >> (kHashBits - kCellBits);
    entry.key = number << (kHashBits - kCellBits) | entry.key >> kCellBits;
  }
}

void Order(const HashOrder& job, int64_t cloud) {
  const float* rows = job.rows + cloud * job.points * job.channels;
  std::vector<Entry> entries;
  entries.reserve(job.points);
  for (int32_t point = 0; point < job.points; ++point) {
    const float* row = rows + point * job.channels;
    if (std::all_of(row, row + job.channels, [](float x) { return std::isfinite(x); })) {
      entries.push_back({Hash(row, job.channels), point});
    }
  }
  if (job.cells != Cells::kNone) {
    PutCellsFirst(rows, job.channels, job.cells == Cells::kAdjacent, entries);
  }
  std::sort(entries.begin(), entries.end());

  int32_t* indices = job.indices + cloud * job.points;
  int32_t* positions = job.positions + cloud * job.points;
  std::fill_n(positions, job.points, -1);
  int32_t length = 0;
  for (size_t i = 0; i < entries.size(); ++i) {
    if (i == 0 || entries[i].key != entries[i - 1].key) indices[length++] = entries[i].point;
    positions[entries[i].point] = length - 1;
  }
  std::replace(positions, positions + job.points, -1, std::max(length - 1, 0));
  for (int64_t i = length; i < job.points; ++i) indices[i] = length ? indices[i - length] : 0;
  job.lengths[cloud] = length;
}

}  // namespace

void Run(const HashOrder& job, const Threads& threads) {
  threads.ForEach(job.batch, [&](int64_t cloud) { Order(job, cloud); });
}

}  // namespace tfpoint::cpu
