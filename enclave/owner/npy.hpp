// NumPy's .npy files.
#pragma once

#include <string>
#include <string_view>

#include "formats/arrays.hpp"

namespace specconv::enclave {

struct Array {
  StoredShape shape;
  std::string elements;  // with the last axis fastest
};

// Converts real numbers, integers and booleans of any order and byte order to float32, as
// specconv.Model does.
Array parse_npy(std::string_view file);

std::string npy_bytes(const Array& array);

}  // namespace specconv::enclave
