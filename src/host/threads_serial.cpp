#include "host/threads.hpp"

namespace specconv::host {

int thread_count() { return 1; }

void set_thread_count(int /*count*/) {}

void parallel_for(void* /*pool*/, int32_t count, sc_task task, void* argument) {
  for (int32_t i = 0; i < count; ++i) task(argument, i);
}

void with_standby_threads(const std::function<void()>& body, int /*threads*/, Stop /*stop*/) {
  body();
}

}  // namespace specconv::host
