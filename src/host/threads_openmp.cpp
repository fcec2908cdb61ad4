#include <omp.h>
#include <pthread.h>

#include <cstdlib>
#include <exception>
#include <memory>
#include <system_error>
#include <thread>
#include <tuple>
#include <utility>

#include "host/cpu_quota.hpp"
#include "host/forks.hpp"
#include "host/threads.hpp"
#include "host/threads_standby.hpp"

namespace specconv::host {
namespace {

// A team on threads of its own, for a leader that cannot use OpenMP's.
class OwnThreads {
 public:
  explicit OwnThreads(int threads) : team(threads) {
    try {
      for (int i = 1; i < threads; ++i) helpers_.emplace_back([this, i] { team.help(i); });
    } catch (const std::system_error&) {
      return;  // the leader does the absent ones' shares
    }
  }
  OwnThreads(const OwnThreads&) = delete;
  OwnThreads& operator=(const OwnThreads&) = delete;
  ~OwnThreads() {
    team.dismiss();
    for (std::thread& helper : helpers_) helper.join();
  }

  StandbyTeam team;

 private:
  std::vector<std::thread> helpers_;
};

// GNU OpenMP keeps a pool for each thread that has led a parallel region. A forked child inherits
// the pool without its threads, and would wait for them for ever.
enum class Pool { kUnknown, kUsedByUs, kPerhapsDead };

// A team that stands by for the calling thread.
struct Standby {
  StandbyTeam* team = nullptr;
  Stop stop;
};

thread_local Standby standby;
thread_local Pool pool = Pool::kUnknown;
thread_local std::unique_ptr<OwnThreads> idle_own_threads;
thread_local bool has_set_count = false;

bool can_use_openmp() {
  if (pool == Pool::kUnknown) pool = came_through_fork() ? Pool::kPerhapsDead : Pool::kUsedByUs;
  return pool == Pool::kUsedByUs;
}

// A pool that we have used is ended before a fork, so that the child can start a new one: for us,
// and for PyTorch or any other user of OpenMP. The parent's starts again at its next region.
thread_local bool has_ended_pool = false;

void before_fork() {
  has_ended_pool = pool == Pool::kUsedByUs && omp_pause_resource_all(omp_pause_soft) == 0;
}

void in_forked_child() {
  if (!has_ended_pool) pool = Pool::kPerhapsDead;
  standby = {};
  std::ignore = idle_own_threads.release();  // they are not here to be joined
}

[[maybe_unused]] const int kForkHandlers = pthread_atfork(before_fork, nullptr, in_forked_child);

int most_by_default() {
  static const int kMost = [] {
    const char* const asked = std::getenv("OMP_NUM_THREADS");
    return asked != nullptr && *asked != '\0' ? SC_MAX_THREADS
                                              : cpu_quota().value_or(SC_MAX_THREADS);
  }();
  return kMost;
}
[[maybe_unused]] const bool kMostIsMade = made_at_load(most_by_default);

// Returns what the body threw, as no exception may leave a parallel region.
std::exception_ptr lead(const Standby& team, const std::function<void()>& body) {
  std::exception_ptr failure;
  standby = team;
  try {
    body();
  } catch (...) {
    failure = std::current_exception();
  }
  standby = {};
  return failure;
}

std::exception_ptr lead_openmp_threads(const std::function<void()>& body, int threads, Stop stop) {
  // If OpenMP grants fewer threads, the leader does the absent ones' shares.
  StandbyTeam team(threads);
  std::exception_ptr failure;
#pragma omp parallel num_threads(threads)
  if (omp_get_thread_num() > 0) {
    team.help(omp_get_thread_num());
  } else {
    omp_set_num_threads(threads);  // OMP_NUM_THREADS may give another for a nested region
    failure = lead({&team, stop}, body);
    team.dismiss();
  }
  return failure;
}

std::exception_ptr lead_own_threads(const std::function<void()>& body, int threads, Stop stop) {
  std::unique_ptr<OwnThreads> own = std::move(idle_own_threads);
  if (own == nullptr || own->team.size() != threads) own = std::make_unique<OwnThreads>(threads);
  const std::exception_ptr failure = lead({&own->team, stop}, body);
  idle_own_threads = std::move(own);
  return failure;
}

}  // namespace

int thread_count() {
  return has_set_count ? omp_get_max_threads() : std::min(omp_get_max_threads(), most_by_default());
}

void set_thread_count(int count) {
  has_set_count = true;
  omp_set_num_threads(count);
}

void parallel_for(void* /*pool*/, int32_t count, sc_task task, void* argument) {
  // Taken away meanwhile, so that a task's own call does not disturb this one.
  if (const Standby taken = std::exchange(standby, {}); taken.team != nullptr) {
    taken.team->run(count, task, argument, taken.stop);
    standby = taken;
    return;
  }
  // The team keeps its usual size even for fewer tasks: resizing it stops and starts threads.
  const int threads = std::clamp<int>(count, thread_count(), omp_get_max_threads());
  if (threads == 1) {
    for (int32_t i = 0; i < count; ++i) task(argument, i);
  } else if (can_use_openmp()) {
#pragma omp parallel for schedule(static, 1) num_threads(threads)
    for (int32_t i = 0; i < count; ++i) task(argument, i);
  } else {
    with_standby_threads([&] { parallel_for(nullptr, count, task, argument); }, threads);
  }
}

void with_standby_threads(const std::function<void()>& body, int threads, Stop stop) {
  if (threads == 1 || standby.team != nullptr) return body();
  const auto lead_threads = can_use_openmp() ? lead_openmp_threads : lead_own_threads;
  if (const std::exception_ptr failure = lead_threads(body, threads, stop))
    std::rethrow_exception(failure);
}

}  // namespace specconv::host
