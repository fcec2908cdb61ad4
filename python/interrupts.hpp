// Lets Ctrl-C, or any signal whose handler raises, stop a long call that runs without the GIL.
#pragma once

#include <nanobind/nanobind.h>

#include <atomic>
#include <chrono>
#include <thread>

#include "host/model/error.hpp"
#include "host/threads.hpp"
#include "host/workspace.hpp"

namespace specconv::python {

namespace nb = nanobind;

// Runs Python's signal handlers during a call, which goes on unless one raises.
class InterruptWatch {
 public:
  host::Stop stop() {
    return {[](void* watch) { return static_cast<InterruptWatch*>(watch)->check(); }, this};
  }
  bool is_interrupted() const { return is_interrupted_; }

 private:
  using Clock = std::chrono::steady_clock;
  // Each check waits up to 5 ms for the GIL, if another thread is busy, so checks must be rare.
  static constexpr std::chrono::milliseconds kPeriod{100};

  int check() {
    if (!is_interrupted_ && std::this_thread::get_id() == caller_ && Clock::now() >= next_check_) {
      const host::WorkspaceSetAside in_use;  // a handler that calls specconv needs its own
      const nb::gil_scoped_acquire locked;
      is_interrupted_ = PyErr_CheckSignals() != 0;
      next_check_ = Clock::now() + kPeriod;
    }
    return is_interrupted_ ? 1 : 0;
  }

  std::thread::id caller_ = std::this_thread::get_id();
  Clock::time_point next_check_ = Clock::now() + kPeriod;
  std::atomic<bool> is_interrupted_ = false;
};

// Runs call(a host::Stop) without the GIL, and throws what a signal's handler raised meanwhile.
template <class Call>
void call_interruptibly(const Call& call) {
  InterruptWatch watch;
  try {
    const nb::gil_scoped_release unlocked;
    call(watch.stop());
  } catch (const host::ModelError&) {
    if (!watch.is_interrupted()) throw;
  }
  if (watch.is_interrupted()) throw nb::python_error();
}

}  // namespace specconv::python
