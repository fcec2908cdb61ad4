// A forked child has only the thread that forked. Whatever the others held stays held for ever.
#pragma once

#include <mutex>

namespace specconv::host {

// A fork waits until no thread holds it, so the child finds it free and what it guards whole.
// Do not lock, make or destroy one while you hold another.
class ForkSafeMutex : public std::mutex {
 public:
  ForkSafeMutex();
  ForkSafeMutex(const ForkSafeMutex&) = delete;
  ForkSafeMutex& operator=(const ForkSafeMutex&) = delete;
  ~ForkSafeMutex();
};

// A function's static variable is locked while its first call makes it. Calling the function as the
// library loads gets that over with:  const bool kIsMade = made_at_load(function);
template <class Function>
bool made_at_load(const Function& function) noexcept {
  function();
  return true;
}

// Whether the calling thread is the one that came through a fork, even one before this library was
// loaded.
bool came_through_fork();

}  // namespace specconv::host
