// Lets Ctrl-C stop a long call that runs without the GIL.
#pragma once

#include <nanobind/nanobind.h>
#include <specconv/base.h>

#include <atomic>
#include <chrono>
#include <thread>

namespace specconv::python {

namespace nb = nanobind;

// Looks for Ctrl-C during a call. Python's handler runs only after the call, since it could start
// another convolution in the same workspace.
class InterruptWatch {
 public:
  static int should_stop(void* watch) { return static_cast<InterruptWatch*>(watch)->look(); }

 private:
  using Clock = std::chrono::steady_clock;
  // Each look waits for the GIL, which a busy thread keeps for 5 ms.
  static constexpr std::chrono::milliseconds kPeriod{100};

  int look() {
    if (!is_interrupted_ && std::this_thread::get_id() == caller_ && Clock::now() >= next_look_) {
      const nb::gil_scoped_acquire locked;
      is_interrupted_ = PyOS_InterruptOccurred() != 0;
      next_look_ = Clock::now() + kPeriod;
    }
    return is_interrupted_ ? 1 : 0;
  }

  std::thread::id caller_ = std::this_thread::get_id();
  Clock::time_point next_look_ = Clock::now() + kPeriod;
  std::atomic<bool> is_interrupted_ = false;
};

// Returns the status of call(watch), which runs without the GIL.
template <class Call>
sc_status call_interruptibly(const Call& call) {
  sc_status status = SC_OK;
  // A handler that raises nothing wants the result, so the call starts again.
  do {
    if (status == SC_STOPPED) {
      PyErr_SetInterrupt();
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
    }
    InterruptWatch watch;
    const nb::gil_scoped_release unlocked;
    status = call(&watch);
  } while (status == SC_STOPPED);
  return status;
}

}  // namespace specconv::python
