// Numbers that are known in planning: a constant's elements, or an attribute's. None has 16 bits.
#pragma once

#include "graph/layout.hpp"

namespace specconv::ops {

using namespace graph;

constexpr bool is_real(sc_element_type type) {
  return type == SC_ELEMENT_FLOAT32 || type == SC_ELEMENT_FLOAT64;
}

// One element, in both forms. The integer of a real number is cut towards zero.
struct Number {
  std::int64_t integer;
  double real;

  Number(std::int64_t value) : integer(value), real(static_cast<double>(value)) {}
  Number(bool value) : Number(std::int64_t{value}) {}
  Number(double value);

  void store(sc_element_type type, std::byte* to) const;
};

class Numbers {
 public:
  Numbers() = default;
  Numbers(sc_element_type type, const void* data, std::int64_t count)
      : type_(type), data_(static_cast<const std::byte*>(data)), shape_{count}, strides_{{1}} {}
  explicit Numbers(const Value& constant) : Numbers(constant, constant.shape) {}
  // Broadcast to `shape`.
  Numbers(const Value& constant, const Shape& shape);

  std::int64_t size() const { return shape_.elements(); }
  bool empty() const { return size() == 0; }

  // With the last axis fastest.
  Number at(std::int64_t index) const;
  std::int64_t operator[](std::int64_t index) const { return at(index).integer; }

 private:
  sc_element_type type_ = SC_ELEMENT_INT64;
  const std::byte* data_ = nullptr;
  Shape shape_ = {0};
  Strides strides_ = {};
};

// Whether a value is a constant that repeats one number, and which.
bool is_uniform(const Value& value, double& number);

double floor(double x);
inline double ceil(double x) { return -floor(-x); }

}  // namespace specconv::ops
