// The threads that the caller lends to a kernel.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <functional>

#include "jobs.h"

namespace tfpoint::cpu {

// Hands out task numbers, each once, to whichever thread asks next.
class Tasks {
 public:
  explicit Tasks(int64_t count) : count_(count) {}
  bool Next(int64_t& task) { return (task = next_++) < count_; }

 private:
  const int64_t count_;
  std::atomic<int64_t> next_{0};
};

struct Span {
  int64_t begin, end;
  int64_t size() const { return end - begin; }
};

// Cuts [0, total) into blocks of one size, but for the last.
struct Blocks {
  int64_t total, size;
  int64_t count() const { return CeilDiv(total, size); }
  Span operator[](int64_t i) const { return {i * size, std::min(total, (i + 1) * size)}; }
};

class Threads {
 public:
  virtual ~Threads() = default;
  virtual int count() const = 0;

  // Runs `worker` on several threads, so that each can set up scratch memory before it takes tasks.
  void Share(int64_t num_tasks, const std::function<void(Tasks&)>& worker) const {
    Tasks tasks(num_tasks);
    if (num_tasks > 0) RunCopies(std::min<int64_t>(count(), num_tasks), [&] { worker(tasks); });
  }

  void ForEach(int64_t num_tasks, const std::function<void(int64_t)>& run) const {
    Share(num_tasks, [&](Tasks& tasks) {
      for (int64_t task; tasks.Next(task);) run(task);
    });
  }

 private:
  virtual void RunCopies(int copies, const std::function<void()>& work) const = 0;
};

}  // namespace tfpoint::cpu
