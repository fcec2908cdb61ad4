// For code outside the enclave, which may throw.
#pragma once

#include <string_view>

#include "formats/formats.hpp"
#include "io/error.hpp"

namespace specconv::enclave {

inline StreamHeader read_header(std::string_view file, Kind kind) {
  std::array<char, sizeof(StreamHeader)> start{};
  file.copy(start.data(), start.size());
  auto header = std::bit_cast<StreamHeader>(start);
  sc_error error;
  if (accept_header(header, kind, file.size(), &error) != SC_OK) {
    throw io::DataError("{}", error.message);
  }
  return header;
}

}  // namespace specconv::enclave
