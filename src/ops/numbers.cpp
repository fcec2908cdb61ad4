#include "ops/numbers.hpp"

namespace specconv::ops {
namespace {

template <class T>
T load(const std::byte* from) {
  T value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
void put(T value, std::byte* to) {
  __builtin_memcpy(to, &value, sizeof value);
}

std::int64_t saturated(double value) {
  if (value >= 0x1p63) return INT64_MAX;
  return value > -0x1p63 ? static_cast<std::int64_t>(value) : INT64_MIN;
}

}  // namespace

Number::Number(double value) : integer(saturated(value)), real(value) {}

void Number::store(sc_element_type type, std::byte* to) const {
  switch (type) {
    case SC_ELEMENT_FLOAT32:
      return put(static_cast<float>(real), to);
    case SC_ELEMENT_FLOAT64:
      return put(real, to);
    case SC_ELEMENT_INT32:
      return put(static_cast<std::int32_t>(integer), to);
    case SC_ELEMENT_UINT8:
    case SC_ELEMENT_INT8:
      return put(static_cast<std::uint8_t>(integer), to);
    case SC_ELEMENT_BOOL:
      return put(static_cast<std::uint8_t>(real != 0), to);
    default:
      return put(integer, to);
  }
}

Numbers::Numbers(const Value& constant, const Shape& shape)
    : type_(constant.type),
      data_(static_cast<const std::byte*>(constant.place.owner->place.constant) +
            constant.place.offset * element_bytes(constant.type)),
      shape_(shape),
      strides_(broadcast_strides(constant, shape)) {}

Number Numbers::at(std::int64_t index) const {
  const std::byte* from = data_;
  for (int axis = shape_.rank - 1; index > 0; index /= shape_[axis--]) {
    from += index % shape_[axis] * strides_[axis] * element_bytes(type_);
  }
  switch (type_) {
    case SC_ELEMENT_FLOAT32:
      return double{load<float>(from)};
    case SC_ELEMENT_FLOAT64:
      return load<double>(from);
    case SC_ELEMENT_INT32:
      return std::int64_t{load<std::int32_t>(from)};
    case SC_ELEMENT_INT8:
      return std::int64_t{load<std::int8_t>(from)};
    case SC_ELEMENT_UINT8:
    case SC_ELEMENT_BOOL:
      return std::int64_t{load<std::uint8_t>(from)};
    default:
      return load<std::int64_t>(from);
  }
}

bool is_uniform(const Value& value, double& number) {
  if (!value.is_constant() || value.shape.elements() == 0 || fastest_axis(value) != kAnyAxis) {
    return false;
  }
  number = Numbers(value).at(0).real;
  return true;
}

double floor(double x) {
  if (!(x > -0x1p52 && x < 0x1p52)) return x;
  const auto cut = static_cast<double>(static_cast<std::int64_t>(x));
  return cut > x ? cut - 1 : cut;
}

}  // namespace specconv::ops
