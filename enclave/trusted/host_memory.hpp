// The host's memory, which may change at any moment. Its address never leaves these classes: the
// rest of the enclave works on copies, so what it has checked is what it uses.
#pragma once

#include <specconv/base.h>

#include <cstddef>

#include "formats/speculation.hpp"

namespace specconv::enclave {

class HostInput {
 public:
  // Fails unless all of the range lies outside the enclave. `name` is for messages.
  sc_status adopt(const void* address, std::size_t bytes, const char* name, sc_error* error);

  std::size_t size() const { return bytes_; }
  void read(std::size_t offset, void* to, std::size_t bytes) const;

  // A short file leaves zeros in the rest, for the format's own checks to refuse.
  void read_start(void* to, std::size_t bytes) const;

  // Up to this many of its first bytes, and the rest.
  HostInput first(std::size_t bytes) const;
  HostInput after(std::size_t bytes) const;

 private:
  const std::byte* address_ = nullptr;
  std::size_t bytes_ = 0;
};

class HostOutput {
 public:
  sc_status adopt(void* address, std::size_t bytes, const char* name, sc_error* error);
  // Fails unless it has room for so many bytes.
  sc_status check_size(std::size_t bytes, sc_error* error) const;
  void write(std::size_t offset, const void* from, std::size_t bytes) const;

 private:
  std::byte* address_ = nullptr;
  std::size_t bytes_ = 0;
  const char* name_ = "";
};

}  // namespace specconv::enclave
