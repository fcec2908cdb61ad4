#include "session_threads.hpp"

#include <bit>
#include <condition_variable>
#include <set>
#include <thread>

#include "host/cpu_quota.hpp"

namespace specconv::provider {
namespace {

void parallel_for(void* call, int32_t count, sc_task task, void* argument) {
  struct Job {
    sc_task task;
    void* argument;
  } job{task, argument};
  const auto run = [](void* given, std::size_t index) {
    const Job& each = *static_cast<Job*>(given);
    each.task(each.argument, static_cast<int32_t>(index));
  };
  // It fails only if it lends no threads at all, before it has run anything.
  const Ort::Status status(Ort::GetApi().KernelContext_ParallelFor(
      static_cast<OrtKernelContext*>(call), run, count, 0, &job));
  for (int32_t i = 0; !status.IsOK() && i < count; ++i) task(argument, i);
}

// ONNX Runtime does not tell a plugin how many threads it has. So each that takes one of these
// tasks stays in it, until all have come or no other has for a while.
class RollCall {
 public:
  static int count(OrtKernelContext& call, int most) {
    RollCall roll(most);
    parallel_for(
        &call, most, [](void* self, int32_t) { static_cast<RollCall*>(self)->answer(); }, &roll);
    return static_cast<int>(roll.present_.size());
  }

 private:
  using Clock = std::chrono::steady_clock;

  explicit RollCall(int most) : most_(most) {}

  void answer() {
    constexpr std::chrono::milliseconds kLongestWakeUp(5);
    std::unique_lock lock(mutex_);
    if (present_.insert(std::this_thread::get_id()).second) end_ = Clock::now() + kLongestWakeUp;
    if (std::ssize(present_) == most_) all_came_.notify_all();
    while (std::ssize(present_) < most_ && Clock::now() < end_)
      all_came_.wait_until(lock, Clock::time_point(end_));
  }

  int most_;
  std::mutex mutex_;
  std::condition_variable all_came_;
  std::set<std::thread::id> present_;
  Clock::time_point end_;
};

int usable_cores() {
  const int cores = std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
  return std::min(cores, host::cpu_quota().value_or(cores));
}

}  // namespace

SessionThreads::SessionThreads(int count)
    : most_(count > 0 ? count : usable_cores()), count_(std::max(count, 1)) {}

host::LentThreads SessionThreads::lent_to(OrtKernelContext& call) {
  // A thread that is busy misses the roll call, so that is held again at calls 16, 256, 4096...
  const std::uint64_t number = ++calls_;
  if (count_ < most_ && std::has_single_bit(number) && std::countr_zero(number) % 4 == 0)
    count_ = std::max<int>(RollCall::count(call, most_), count_);
  return {count_, parallel_for, &call};
}

}  // namespace specconv::provider
