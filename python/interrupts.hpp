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
    return {[](void* watch) { return static_cast<InterruptWatch*>(watch)->look(); }, this};
  }
  bool is_interrupted() const { return is_interrupted_; }

 private:
  using Clock = std::chrono::steady_clock;
  // Each look waits for the GIL, which a busy thread keeps for 5 ms.
  static constexpr std::chrono::milliseconds kPeriod{100};

  int look() {
    if (!is_interrupted_ && std::this_thread::get_id() == caller_ && Clock::now() >= next_look_) {
      const host::WorkspaceSetAside in_use;  // a handler may call specconv too
      const nb::gil_scoped_acquire locked;
      is_interrupted_ = PyErr_CheckSignals() != 0;
      next_look_ = Clock::now() + kPeriod;
    }
    return is_interrupted_ ? 1 : 0;
  }

  std::thread::id caller_ = std::this_thread::get_id();
  Clock::time_point next_look_ = Clock::now() + kPeriod;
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
