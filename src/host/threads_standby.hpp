// Threads that help their leader when the system lets them run.
//
// An OpenMP loop ends when every thread has reached its barrier. One that shares a core with a busy
// process is away for milliseconds at a time, while the others spin on the cores that it could use.
// Here the leader does the share of any helper that has not begun, and a long wait is a sleep,
// which frees a core for whoever is late.
#pragma once

#include <sched.h>
#include <specconv/base.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <vector>

#include "host/threads.hpp"

namespace specconv::host {

#if defined(__linux__)
inline int current_core() { return sched_getcpu(); }

// With no core idle, Linux wakes a thread on its waker's. The two then take turns there, which is
// slower than one alone, while a busy process keeps another core to itself. This moves the caller
// off `core` once, without pinning it, unless the team has more threads than cores.
inline void move_off(int core, int threads) {
  cpu_set_t allowed;
  if (core < 0 || current_core() != core || sched_getaffinity(0, sizeof allowed, &allowed) != 0 ||
      CPU_COUNT(&allowed) < threads) {
    return;
  }
  cpu_set_t others = allowed;
  CPU_CLR(core, &others);
  sched_setaffinity(0, sizeof others, &others);
  sched_setaffinity(0, sizeof allowed, &allowed);
}
#else
inline int current_core() { return -1; }
inline void move_off(int /*core*/, int /*threads*/) {}
#endif

// Where one thread waits for a condition that others make true.
class Doorbell {
 public:
  // A long wait asks `stop` now and then, and goes on whatever the answer.
  template <class Condition>
  void wait_until(const Condition& holds, Stop stop = {}) {
    // Longer than the gaps within a training step, and far shorter than a time slice.
    constexpr std::chrono::microseconds kSpin(200);
    const auto deadline = std::chrono::steady_clock::now() + kSpin;
    while (std::chrono::steady_clock::now() < deadline) {
      if (holds()) return;
#if defined(__x86_64__)
      __builtin_ia32_pause();
#endif
    }
    std::unique_lock lock(mutex_);
    asleep_ = true;
    constexpr std::chrono::milliseconds kNap(50);
    while (stop.should_stop != nullptr && !woken_.wait_for(lock, kNap, holds)) {
      lock.unlock();
      stop.should_stop(stop.argument);
      lock.lock();
    }
    woken_.wait(lock, holds);
    asleep_ = false;
  }

  // Call it after making the condition true.
  void ring() {
    if (!asleep_) return;
    { const std::lock_guard until_it_waits(mutex_); }
    woken_.notify_one();
  }

 private:
  std::atomic<bool> asleep_ = false;
  std::mutex mutex_;
  std::condition_variable woken_;
};

// Thread 0 leads. Thread t's share is tasks t, t + threads and so on, which keeps its data in its
// cache from one call to the next.
class StandbyTeam {
 public:
  explicit StandbyTeam(int threads) : shares_(threads) {}

  int size() const { return static_cast<int>(shares_.size()); }

  void run(int32_t count, sc_task task, void* argument, Stop stop) {
    const int shares = std::min(count, size());
    if (shares == 0) return;
    leaders_core_ = current_core();
    count_ = count;
    task_ = task;
    argument_ = argument;
    unfinished_ = shares - 1;
    for (int thread = 1; thread < shares; ++thread) {
      shares_[thread].offered = true;
      shares_[thread].bell.ring();
    }
    run_share(0);
    for (int thread = 1; thread < shares; ++thread) take_if_offered(thread);
    shares_[0].bell.wait_until([&] { return unfinished_ == 0; }, stop);
  }

  // Returns after dismiss().
  void help(int thread) {
    while (!dismissed_) {
      shares_[thread].bell.wait_until([&] { return shares_[thread].offered || dismissed_; });
      move_off(leaders_core_, size());
      take_if_offered(thread);
    }
  }

  void dismiss() {
    dismissed_ = true;
    for (Share& share : shares_) share.bell.ring();
  }

 private:
  struct alignas(128) Share {  // processors fetch cache lines in pairs
    std::atomic<bool> offered = false;
    Doorbell bell;
  };

  void run_share(int thread) const {
    for (int32_t i = thread; i < count_; i += size()) task_(argument_, i);
  }

  void take_if_offered(int thread) {
    std::atomic<bool>& offered = shares_[thread].offered;
    if (!offered || !offered.exchange(false)) return;
    run_share(thread);
    if (--unfinished_ == 0) shares_[0].bell.ring();
  }

  std::vector<Share> shares_;
  std::atomic<bool> dismissed_ = false;
  std::atomic<int> leaders_core_ = -1;
  // The call in progress. Only a thread that has taken a share may read these.
  int32_t count_ = 0;
  sc_task task_ = nullptr;
  void* argument_ = nullptr;
  alignas(128) std::atomic<int> unfinished_ = 0;
};

}  // namespace specconv::host
