// Failures that many functions of the C API share.
#pragma once

#include "base/failure.hpp"

namespace specconv {

inline sc_status check_not_null(const void* pointer, const char* name, sc_error* error) {
  if (pointer != nullptr) return SC_OK;
  return Failure(error, SC_INVALID_ARGUMENT) << name << " is null";
}

// For a field that must hold one of the API's constants.
inline sc_status check_known(bool is_known, const char* name, std::int64_t value, sc_error* error) {
  if (is_known) return SC_OK;
  return Failure(error, SC_INVALID_ARGUMENT) << "unknown " << name << " " << value;
}

inline sc_status check_algorithm(std::int64_t number, sc_error* error) {
  const auto algorithm = static_cast<sc_algorithm>(number);
  const bool is_known = algorithm == number && sc_algorithm_name(algorithm) != nullptr;
  return check_known(is_known, "algorithm", number, error);
}

inline sc_status out_of_plan_memory(sc_error* error) {
  return Failure(error, SC_OUT_OF_MEMORY) << "out of memory for a plan";
}

}  // namespace specconv
