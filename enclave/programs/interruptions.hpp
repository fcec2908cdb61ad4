// When a long run is to seal its progress: after a time, or at a signal.
#pragma once

#include <atomic>
#include <chrono>
#include <csignal>
#include <thread>

namespace specconv::enclave {

// Make it before any other thread. Signals then wait for its watcher, so that no handler ever runs
// on a thread that is inside the enclave.
class Interruptions {
 public:
  Interruptions() {
    sigemptyset(&signals_);
    for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
      struct sigaction action {};
      sigaction(number, nullptr, &action);
      if (action.sa_handler != SIG_IGN) sigaddset(&signals_, number);  // as under nohup
    }
    pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
  }

  const std::atomic<bool>& stop_after(double seconds) {
    watcher_ = {};
    stop_ = seconds == 0 || received_ != 0;
    const auto end = std::chrono::steady_clock::now() + std::chrono::duration<double>(seconds);
    watcher_ = std::jthread([this, end](const std::stop_token& done) {
      constexpr timespec kPause = {0, 20'000'000};
      while (!done.stop_requested()) {
        if (const int number = sigtimedwait(&signals_, nullptr, &kPause); number > 0) {
          received_ = number;
        }
        if (received_ != 0 || std::chrono::steady_clock::now() >= end) stop_ = true;
      }
    });
    return stop_;
  }

  // The signal, or 0.
  int received() const { return received_; }

 private:
  sigset_t signals_{};
  std::atomic<bool> stop_ = false;
  std::atomic<int> received_ = 0;
  std::jthread watcher_;
};

}  // namespace specconv::enclave
