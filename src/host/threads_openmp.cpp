#include <omp.h>
#include <pthread.h>

#include <exception>
#include <utility>

#include "host/threads.hpp"
#include "host/threads_standby.hpp"

namespace specconv::host {
namespace {

// A forked child inherits GNU OpenMP's pool without its threads, and would wait for them for ever.
bool is_forked_child = false;
[[maybe_unused]] const int kForkHandler =
    pthread_atfork(nullptr, nullptr, [] { is_forked_child = true; });

thread_local StandbyTeam* standby_team = nullptr;  // the one that this thread leads

}  // namespace

int thread_count() { return is_forked_child ? 1 : omp_get_max_threads(); }

void set_thread_count(int count) { omp_set_num_threads(count); }

void parallel_for(void* /*pool*/, int32_t count, sc_task task, void* argument) {
  // Taken away meanwhile, so that a task's own call does not disturb this one.
  if (StandbyTeam* const team = std::exchange(standby_team, nullptr)) {
    team->run(count, task, argument);
    standby_team = team;
    return;
  }
  // The team keeps its usual size even for fewer tasks: resizing it stops and starts threads.
#pragma omp parallel for schedule(static, 1) if (!is_forked_child)
  for (int32_t i = 0; i < count; ++i) task(argument, i);
}

void with_standby_threads(const std::function<void()>& body, int threads) {
  if (threads == 1 || is_forked_child || standby_team != nullptr) return body();
  // If OpenMP grants fewer threads, the leader does the absent ones' shares.
  StandbyTeam team(threads);
  std::exception_ptr failure;  // none may leave a parallel region
#pragma omp parallel num_threads(threads)
  if (omp_get_thread_num() > 0) {
    team.help(omp_get_thread_num());
  } else {
    omp_set_num_threads(threads);  // OMP_NUM_THREADS may give another for a nested region
    standby_team = &team;
    try {
      body();
    } catch (...) {
      failure = std::current_exception();
    }
    standby_team = nullptr;
    team.dismiss();
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace specconv::host
