// Arrays as the body of a query or of its answers holds them. The parts are an ArraysHead, the
// notes, a StoredShape for each array, and then each array's elements with the last axis fastest.
#pragma once

#include <specconv/graph.h>

#include <array>
#include <cstdint>
#include <optional>

namespace specconv::enclave {

// As in sc_tensor.
struct StoredShape {
  sc_element_type type = SC_ELEMENT_FLOAT32;
  std::int32_t rank = 0;
  std::array<std::int64_t, SC_MAX_TENSOR_RANK> sizes{};

  static StoredShape of(const sc_tensor& tensor);
  sc_tensor tensor(const char* name = nullptr) const;

  // Of its elements. Nothing if a size or the rank is free, or if no stream could hold so many.
  std::optional<std::uint64_t> bytes() const;
};

struct ArraysHead {
  std::uint64_t count = 0;
  std::uint64_t notes_bytes = 0;  // answers carry the model's notes, and a query has none
};

static_assert(sizeof(StoredShape) == 72, "no padding");

}  // namespace specconv::enclave
