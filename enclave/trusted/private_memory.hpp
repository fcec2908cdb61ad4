// Memory for secrets, which is wiped on every way out of a call.
#pragma once

#include <cstdlib>
#include <cstring>

#include "base/failure.hpp"

namespace specconv::enclave {

inline void wipe(void* memory, std::size_t bytes) {
  std::memset(memory, 0, bytes);
  asm volatile("" : : "r"(memory) : "memory");  // or the compiler drops a store that nobody reads
}

// A small value on the stack.
template <class T>
struct Wiped {
  Wiped() = default;
  Wiped(const Wiped&) = delete;
  Wiped& operator=(const Wiped&) = delete;
  ~Wiped() { wipe(&value, sizeof value); }

  T value{};
};

// For a job that is about to allocate this much.
inline sc_status check_heap(std::uint64_t bytes, sc_error* error) {
  constexpr std::uint64_t kOtherMib = 2;  // the SDK's cryptography, and the allocator's own
  const std::uint64_t mib = (bytes >> 20) + 1 + kOtherMib;
  if (mib <= SPECCONV_SGX_HEAP_MIB) return SC_OK;
  return Failure(error, SC_OUT_OF_MEMORY)
         << "the model needs a heap of " << mib << " MiB but the enclave has "
         << SPECCONV_SGX_HEAP_MIB << "; build it with -DSPECCONV_SGX_HEAP_MIB=" << mib;
}

// Plain values on the enclave's heap, zeros at first. Allocate once.
template <class T>
class Private {
 public:
  Private() = default;
  Private(const Private&) = delete;
  Private& operator=(const Private&) = delete;
  ~Private() {
    if (values_ != nullptr) wipe(values_, count_ * sizeof(T));
    std::free(values_);
  }

  sc_status allocate(std::size_t count, sc_error* error) {
    values_ = static_cast<T*>(std::calloc(count > 0 ? count : 1, sizeof(T)));
    count_ = count;
    if (values_ != nullptr) return SC_OK;
    return Failure(error, SC_OUT_OF_MEMORY)
           << "the enclave's heap has no room for " << count * sizeof(T)
           << " bytes; raise SPECCONV_SGX_HEAP_MIB";
  }

  T* get() const { return values_; }
  T* operator->() const { return values_; }

 private:
  T* values_ = nullptr;
  std::size_t count_ = 0;
};

}  // namespace specconv::enclave
