// The core's parallel_for, on threads that the host lends. No result depends on those threads.
//
// A thread enters with a number, its seat. Each seat has a share of the tasks, which goes to
// whoever claims it first: a thread of that seat, or else the caller. So a thread that never comes,
// comes twice or names the wrong seat changes only the time taken. The caller does wait for a
// thread that the host stops within a task.
#pragma once

#include <atomic>

#include "formats/formats.hpp"

namespace specconv::enclave {

class Pool {
 public:
  // An sc_parallel_for, for one caller at a time. The caller has seat 0.
  static void parallel_for(void* pool, std::int32_t count, sc_task task, void* argument);

  // Runs the seat's shares until none has come for a while. The seat is 1 to kMaxThreads - 1.
  void serve(std::int32_t seat);

 private:
  enum class Share { kDone, kOffered, kClaimed };
  struct alignas(kCacheLineBytes) Seat {
    std::atomic<Share> share = Share::kDone;
  };

  void run_share(std::int32_t seat) const;
  bool claim_and_run(std::int32_t seat);

  // Written only while every share is done, and read only by those who hold one.
  sc_task task_ = nullptr;
  void* argument_ = nullptr;
  std::int32_t count_ = 0;
  std::array<Seat, kMaxThreads> seats_;
};

}  // namespace specconv::enclave
