// The threads that the caller lends to a kernel.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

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

// As few blocks as `most` allows, of about one size. `most` is a multiple of `step`, and so are
// they.
inline Blocks EvenBlocks(int64_t total, int64_t most, int64_t step) {
  return {total, total ? RoundUp(CeilDiv(total, CeilDiv(total, most)), step) : most};
}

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

  // Deals the tasks in turn to workers from `make`, and returns those. Unlike Share, it gives each
  // worker the same tasks every time, so that what they add up is reproducible.
  template <class Make>
  auto Deal(int64_t num_tasks, const Make& make) const {
    using Worker = decltype(make());
    std::vector<std::unique_ptr<Worker>> workers(std::clamp<int64_t>(num_tasks, 1, count()));
    ForEach(workers.size(), [&](int64_t first) {
      workers[first].reset(new Worker(make()));
      for (int64_t task = first; task < num_tasks; task += workers.size())
        workers[first]->Run(task);
    });
    return workers;
  }

  // Like ForEach, for tasks that can use threads themselves. Each gets one while there are tasks
  // enough for all; the last few get all, in turn.
  template <class Task>
  void Divide(int64_t num_tasks, const Task& run) const;

 private:
  virtual void RunCopies(int copies, const std::function<void()>& work) const = 0;
};

// The caller's thread alone.
class OneThread final : public Threads {
 public:
  int count() const override { return 1; }

 private:
  void RunCopies(int, const std::function<void()>& work) const override { work(); }
};

template <class Task>
void Threads::Divide(int64_t num_tasks, const Task& run) const {
  const int64_t alone = num_tasks - num_tasks % count();
  ForEach(alone, [&](int64_t task) { run(task, OneThread()); });
  for (int64_t task = alone; task < num_tasks; ++task) run(task, *this);
}

}  // namespace tfpoint::cpu
