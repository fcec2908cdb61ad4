#include "ops/onnx/arrays.hpp"

namespace specconv::onnx {

Shape shape_of(Builder& builder, const sc_tensor& tensor) {
  if (sc_element_bytes(tensor.type) == 0) {
    builder.refuse(SC_UNSUPPORTED) << "has ONNX's element type " << tensor.type
                                   << ", not a real type, uint8, int8, int32, int64 or bool";
  }
  if (tensor.rank < 0 || tensor.rank > kMaxRank) {
    builder.refuse(SC_TOO_LARGE) << "has " << tensor.rank << " axes, not 0 to " << kMaxRank;
  }
  Shape shape;
  for (int axis = 0; axis < tensor.rank && builder.ok(); ++axis) {
    builder.push(shape, tensor.shape[axis]);
  }
  return builder.check(shape) ? shape : Shape{};
}

Value& borrow(Builder& builder, const sc_tensor& tensor) {
  const Shape shape = shape_of(builder, tensor);
  if (!builder.ok()) return builder.nothing();
  const auto address = reinterpret_cast<std::uintptr_t>(tensor.data);
  if (shape.elements() > 0 && (address == 0 || address % element_bytes(tensor.type) != 0)) {
    return builder.refuse(SC_INVALID_ARGUMENT) << "has no data, or data that is not aligned";
  }
  return builder.borrow(tensor.type, shape, tensor.data);
}

}  // namespace specconv::onnx
