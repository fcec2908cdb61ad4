#include "host/forks.hpp"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <fstream>
#include <set>
#include <sstream>
#include <string>

#include "host/threads.hpp"

namespace specconv::host {
namespace {

struct Mutexes {
  std::mutex mutex;  // for the set
  std::set<std::mutex*> all;
};

Mutexes& mutexes();

void lock_all() {
  mutexes().mutex.lock();
  for (std::mutex* each : mutexes().all) each->lock();
}

void unlock_all() {
  for (std::mutex* each : mutexes().all) each->unlock();
  mutexes().mutex.unlock();
}

Mutexes& mutexes() {
  static auto* const kMutexes = [] {
    // A fork runs the latest handler first. LLVM's OpenMP adds one at its first call, and that must
    // run after ours, since it stops the parallel work that a mutex's holder may be doing.
    thread_count();
    pthread_atfork(lock_all, unlock_all, unlock_all);
    return new Mutexes;  // other threads may use it while the process ends
  }();
  return *kMutexes;
}
[[maybe_unused]] const bool kMutexesAreMade = made_at_load(mutexes);

}  // namespace

ForkSafeMutex::ForkSafeMutex() {
  const std::lock_guard lock(mutexes().mutex);
  mutexes().all.insert(this);
}

ForkSafeMutex::~ForkSafeMutex() {
  const std::lock_guard lock(mutexes().mutex);
  mutexes().all.erase(this);
}

bool came_through_fork() {
#if defined(__linux__)
  if (syscall(SYS_gettid) != getpid()) return false;
  // The flags are the seventh field after the name, which is in brackets and may hold anything.
  constexpr unsigned kForkedWithoutExec = 0x40;  // the kernel's PF_FORKNOEXEC
  std::string status, skipped;
  std::getline(std::ifstream("/proc/self/stat"), status, '\0');
  std::istringstream fields(status.substr(status.rfind(')') + 1));
  for (int i = 0; i < 6; ++i) fields >> skipped;
  unsigned flags = 0;
  fields >> flags;
  return (flags & kForkedWithoutExec) != 0;
#else
  return false;
#endif
}

}  // namespace specconv::host
