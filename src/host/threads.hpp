// The host's threads: OpenMP's, or only the caller's in a build without it.
#pragma once

#include <specconv/base.h>

#include <chrono>
#include <functional>

namespace specconv::host {

// For the calling thread: what set_thread_count() or OMP_NUM_THREADS asks for, or else OpenMP's
// count, up to the CPU quota of the process.
int thread_count();
void set_thread_count(int count);

// A steady clock, as in sc_context.
inline double seconds_now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// An sc_parallel_for.
void parallel_for(void* pool, int32_t count, sc_task task, void* argument);

// As in sc_context.
struct Stop {
  int (*should_stop)(void* argument) = nullptr;
  void* argument = nullptr;
};

// Runs `body` while the other threads stand by for its calls of parallel_for(), which then never
// wait for a thread that has not begun. That keeps their speed beside busy processes. It holds
// OpenMP's pool throughout, so it is for a body that has no other use for that.
// The caller goes on asking `stop` while it waits for the others, as it may be the only thread that
// can learn the answer.
void with_standby_threads(const std::function<void()>& body, int threads = thread_count(),
                          Stop stop = {});

}  // namespace specconv::host
