// The C API's structs start with their own size, so that they can grow between releases.
#pragma once

#include <cstdint>

#include "base/arithmetic.hpp"
#include "base/failure.hpp"

namespace specconv {

template <class Struct>
sc_status check_sized(const Struct* given, const char* name, sc_error* error) {
  // A bound that only an uninitialised struct passes.
  constexpr std::size_t kLargestStructBytes = 4096;
  if (given == nullptr) return Failure(error, SC_INVALID_ARGUMENT) << name << " is null";
  if (given->size <= sizeof given->size || given->size > kLargestStructBytes) {
    return Failure(error, SC_INVALID_ARGUMENT)
           << name << " has no valid size field; start it from its SC_..._INIT macro";
  }
  return SC_OK;
}

// `value` holds the defaults, which fields that an older caller lacks keep. A newer caller's
// extra fields must be zero: this release could not honour them.
template <class Struct>
sc_status read_sized(const Struct* given, const char* name, Struct& value, sc_error* error) {
  SPECCONV_TRY(check_sized(given, name, error));
  const auto* bytes = reinterpret_cast<const unsigned char*>(given);
  for (std::size_t i = sizeof value; i < given->size; ++i) {
    if (bytes[i] != 0) {
      return Failure(error, SC_UNSUPPORTED) << name << " sets a field from a later release";
    }
  }
  __builtin_memcpy(&value, given, lesser(given->size, sizeof value));
  value.size = sizeof value;
  return SC_OK;
}

// The first element's size is the array's stride.
template <class Struct>
sc_status read_element(const Struct* array, std::int64_t index, const char* name, Struct& value,
                       sc_error* error) {
  SPECCONV_TRY(check_sized(array, name, error));
  const std::byte* const element = reinterpret_cast<const std::byte*>(array) + index * array->size;
  return read_sized(reinterpret_cast<const Struct*>(element), name, value, error);
}

// Writes only the fields that the caller's struct has.
template <class Struct>
sc_status write_sized(Struct value, const char* name, Struct* result, sc_error* error) {
  SPECCONV_TRY(check_sized(result, name, error));
  value.size = result->size;
  __builtin_memcpy(result, &value, lesser(result->size, sizeof value));
  return SC_OK;
}

}  // namespace specconv
