#include "trusted/pool.hpp"

#include "formats/speculation.hpp"

namespace specconv::enclave {
namespace {

// An idle thread spins this often, some hundreds of microseconds, and then returns to the host,
// which may put it to sleep. That outlasts any gap within a run: leaving the enclave empties the
// TLB.
constexpr int kIdleSpins = 1 << 14;

}  // namespace

void Pool::parallel_for(void* pool, std::int32_t count, sc_task task, void* argument) {
  Pool& self = *static_cast<Pool*>(pool);
  self.task_ = task;
  self.argument_ = argument;
  self.count_ = count;
  const std::int32_t seats = lesser(count, kMaxThreads);
  for (std::int32_t seat = 1; seat < seats; ++seat) {
    self.seats_[seat].share.store(Share::kOffered, std::memory_order_release);
  }
  self.run_share(0);
  for (std::int32_t seat = 1; seat < seats; ++seat) self.claim_and_run(seat);
  for (std::int32_t seat = 1; seat < seats; ++seat) {
    while (self.seats_[seat].share.load(std::memory_order_acquire) != Share::kDone) {
      __builtin_ia32_pause();
    }
  }
}

void Pool::serve(std::int32_t seat) {
  for (int idle = 0; idle < kIdleSpins; idle = claim_and_run(seat) ? 0 : idle + 1) {
    __builtin_ia32_pause();
  }
}

void Pool::run_share(std::int32_t seat) const {
  for (std::int32_t index = seat; index < count_; index += kMaxThreads) task_(argument_, index);
}

bool Pool::claim_and_run(std::int32_t seat) {
  std::atomic<Share>& share = seats_[seat].share;
  Share offered = Share::kOffered;
  if (share.load(std::memory_order_relaxed) != offered ||
      !share.compare_exchange_strong(offered, Share::kClaimed, std::memory_order_acquire)) {
    return false;
  }
  // A thread that lost the claim must not run a stale task, even speculatively.
  stop_speculation();
  run_share(seat);
  share.store(Share::kDone, std::memory_order_release);
  return true;
}

}  // namespace specconv::enclave
