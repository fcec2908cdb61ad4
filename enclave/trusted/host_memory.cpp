// On some CPUs, an unaligned access to the host's memory can leak stale data from the enclave. The
// SDK's memcpy guards against that, so every copy goes through it.
#include "trusted/host_memory.hpp"

#include <sgx_trts.h>

#include <cstring>

#include "base/arithmetic.hpp"
#include "base/failure.hpp"

namespace specconv::enclave {
namespace {

sc_status check_outside(const void* address, std::size_t bytes, const char* name, sc_error* error) {
  if (address == nullptr || sgx_is_outside_enclave(address, bytes) != 1) {
    return Failure(error, SC_INVALID_ARGUMENT)
           << "the " << name << " must lie wholly in the host's memory";
  }
  stop_speculation();
  return SC_OK;
}

// Callers have checked sizes already, so a miss is a bug in the enclave, which then must not go on.
void require_within(std::size_t offset, std::size_t bytes, std::size_t size) {
  if (offset > size || bytes > size - offset) __builtin_trap();
  stop_speculation();
}

}  // namespace

sc_status HostInput::adopt(const void* address, std::size_t bytes, const char* name,
                           sc_error* error) {
  SPECCONV_TRY(check_outside(address, bytes, name, error));
  address_ = static_cast<const std::byte*>(address);
  bytes_ = bytes;
  return SC_OK;
}

void HostInput::read(std::size_t offset, void* to, std::size_t bytes) const {
  require_within(offset, bytes, bytes_);
  std::memcpy(to, address_ + offset, bytes);
}

void HostInput::read_start(void* to, std::size_t bytes) const {
  std::memset(to, 0, bytes);
  read(0, to, lesser(bytes, bytes_));
}

HostInput HostInput::first(std::size_t bytes) const {
  HostInput part = *this;
  part.bytes_ = lesser(bytes, bytes_);
  return part;
}

HostInput HostInput::after(std::size_t bytes) const {
  HostInput part = *this;
  part.address_ += lesser(bytes, bytes_);
  part.bytes_ -= lesser(bytes, bytes_);
  return part;
}

sc_status HostOutput::adopt(void* address, std::size_t bytes, const char* name, sc_error* error) {
  SPECCONV_TRY(check_outside(address, bytes, name, error));
  address_ = static_cast<std::byte*>(address);
  bytes_ = bytes;
  name_ = name;
  return SC_OK;
}

sc_status HostOutput::check_size(std::size_t bytes, sc_error* error) const {
  if (bytes_ >= bytes) return SC_OK;
  return Failure(error, SC_SHORT_BUFFER)
         << "the " << name_ << " takes " << bytes << " bytes but its buffer has " << bytes_;
}

void HostOutput::write(std::size_t offset, const void* from, std::size_t bytes) const {
  require_within(offset, bytes, bytes_);
  std::memcpy(address_ + offset, from, bytes);
}

}  // namespace specconv::enclave
