// Memory for secrets, which is wiped on every way out of a call.
#pragma once

#include "base/failure.hpp"
#include "formats/wiped_memory.hpp"

namespace specconv::enclave {

// A small value on the stack.
template <class T>
struct Wiped {
  Wiped() = default;
  Wiped(const Wiped&) = delete;
  Wiped& operator=(const Wiped&) = delete;
  ~Wiped() { wipe(&value, sizeof value); }

  T value{};
};

// Refuses a job that is about to allocate so many bytes in all, unless they fit.
inline sc_status check_heap(std::uint64_t bytes, sc_error* error) {
  constexpr std::uint64_t kOtherMib = 2;  // the SDK's cryptography, and the allocator's own
  const std::uint64_t mib = (bytes >> 20) + 1 + kOtherMib;
  if (mib <= SPECCONV_SGX_HEAP_MIB) return SC_OK;
  return Failure(error, SC_OUT_OF_MEMORY)
         << "the model needs a heap of " << mib << " MiB but the enclave has "
         << SPECCONV_SGX_HEAP_MIB << "; build it with -DSPECCONV_SGX_HEAP_MIB=" << mib;
}

// Passes on the status of a step that planned in `heap`. A plan that ran out of memory stopped
// early, so its size is only a lower bound.
inline sc_status check_planning(sc_status status, const WipedHeap& heap, sc_error* error) {
  if (status != SC_OUT_OF_MEMORY) return status;
  return Failure(error, status) << "the model's plan alone needs over "
                                << (heap.asked_bytes() >> 20)
                                << " MiB, for which the enclave's heap of " << SPECCONV_SGX_HEAP_MIB
                                << " has no room; raise SPECCONV_SGX_HEAP_MIB";
}

// Plain values on the enclave's heap, zeros at first. Allocate once.
template <class T>
class Private {
 public:
  sc_status allocate(std::size_t count, sc_error* error) {
    values_ = heap_.take<T>(count);
    if (values_ != nullptr) return SC_OK;
    return Failure(error, SC_OUT_OF_MEMORY)
           << "the enclave's heap has no room for " << count * sizeof(T)
           << " bytes; raise SPECCONV_SGX_HEAP_MIB";
  }

  T* get() const { return values_; }
  T* operator->() const { return values_; }

 private:
  WipedHeap heap_;
  T* values_ = nullptr;
};

}  // namespace specconv::enclave
