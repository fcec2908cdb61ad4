// An open file of the system's, and the errors of its calls.
#pragma once

#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "io/error.hpp"

namespace specconv::io {

inline void check_call(bool succeeded) {
  if (!succeeded) throw DataError("{}", std::strerror(errno));
}

inline void check_opened(bool succeeded) {
  if (!succeeded) throw DataError("{}; check the path and its permissions", std::strerror(errno));
}

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) { check_opened(number >= 0); }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { close(number_); }

  int number() const { return number_; }

 private:
  int number_;
};

}  // namespace specconv::io
