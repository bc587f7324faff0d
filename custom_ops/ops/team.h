// Runs copies of a worker that takes tasks from a shared list, on the caller's thread and on
// others.
//
// A step on one cloud lasts hardly longer than waking a thread. So the caller starts at once, does
// not wait for a helper that is yet to start, and stays awake for those that are about to finish.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>

namespace tfpoint {

class Team {
 public:
  explicit Team(const std::function<void()>& work) : work_(work) {}

  // Does nothing once the leader is done, when `work` may be gone.
  void Help() {
    {
      const std::lock_guard lock(mutex_);
      if (closed_) return;
      ++helpers_;
    }
    Try(work_);
    const std::lock_guard lock(mutex_);
    if (--helpers_ == 0) all_done_.notify_one();
  }

  // Returns when all tasks are done, or throws what any copy threw.
  void Lead(const std::function<void()>& call_helpers) {
    Try(call_helpers);
    Try(work_);
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::microseconds(500);
    while (helpers_ > 0 && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
    std::unique_lock lock(mutex_);
    closed_ = true;
    all_done_.wait(lock, [this] { return helpers_ == 0; });
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  void Try(const std::function<void()>& step) {
    try {
      step();
    } catch (...) {
      const std::lock_guard lock(mutex_);
      failure_ = std::current_exception();
    }
  }

  const std::function<void()>& work_;
  std::mutex mutex_;
  std::condition_variable all_done_;
  std::atomic<int> helpers_{0};
  bool closed_ = false;
  std::exception_ptr failure_;
};

}  // namespace tfpoint
