// Bounds the work that an ONNX file can cause, however often its functions repeat its parts.
#pragma once

#include "io/error.hpp"
#include "io/limits.hpp"
#include "io/models/onnx_fields.hpp"

namespace specconv::io::onnx {

class Allowance {
 public:
  explicit Allowance(std::size_t file_bytes) : bytes_left_(kMaxInlinedBytes + 4 * file_bytes) {}

  // Each string or message of a repeated field.
  std::vector<std::string_view> all(std::string_view message, unsigned number) {
    std::vector<std::string_view> found;
    for_each_field(message, number, [&](std::string_view bytes) {
      if (parts_left_-- == 0)
        throw DataError("it has over {} nodes, names and attributes", kMaxOnnxParts);
      found.push_back(bytes);
    });
    return found;
  }

  // For bytes that are about to be read or copied once more.
  std::string_view again(std::string_view bytes) {
    if (bytes.size() > bytes_left_) {
      throw DataError("its functions expand to over {} MiB and four times its own size",
                      kMaxInlinedBytes >> 20);
    }
    bytes_left_ -= bytes.size();
    return bytes;
  }

 private:
  std::size_t parts_left_ = kMaxOnnxParts, bytes_left_;
};

}  // namespace specconv::io::onnx
