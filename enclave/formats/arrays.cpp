#include "formats/arrays.hpp"

#include "formats/formats.hpp"

namespace specconv::enclave {

StoredShape StoredShape::of(const sc_tensor& tensor) {
  StoredShape shape{tensor.type, tensor.rank};
  for (int axis = 0; axis < lesser(tensor.rank, SC_MAX_TENSOR_RANK); ++axis) {
    shape.sizes[axis] = tensor.shape[axis];
  }
  return shape;
}

sc_tensor StoredShape::tensor(const char* name) const {
  sc_tensor made = SC_TENSOR_INIT;
  made.name = name;
  made.type = type;
  made.rank = rank;
  __builtin_memcpy(made.shape, sizes.data(), sizeof made.shape);
  return made;
}

std::optional<std::uint64_t> StoredShape::bytes() const {
  if (rank < 0 || rank > SC_MAX_TENSOR_RANK) return {};
  std::uint64_t product = sc_element_bytes(type);
  for (int axis = 0; axis < rank; ++axis) {
    if (sizes[axis] < 0 || __builtin_mul_overflow(product, sizes[axis], &product)) return {};
  }
  if (product > kMaxBodyBytes) return {};
  return product;
}

}  // namespace specconv::enclave
