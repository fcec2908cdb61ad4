#include "ops/onnx/exact.hpp"

namespace specconv::onnx {
namespace {

template <class T>
T apply_to(Binary kind, T a, T b) {
  if (kind == Binary::kAdd) return a + b;
  return kind == Binary::kSub ? a - b : a * b;
}

}  // namespace

Number exactly(Binary kind, sc_element_type type, Number a, Number b) {
  const bool is_less = is_real(type) ? a.real < b.real : a.integer < b.integer;
  if (kind == Binary::kMax || kind == Binary::kMin) {
    if (__builtin_isnan(a.real) || __builtin_isnan(b.real)) return a.real + b.real;
    return is_less == (kind == Binary::kMax) ? b : a;
  }
  if (is_real(type)) return kind == Binary::kDiv ? a.real / b.real : apply_to(kind, a.real, b.real);
  if (kind == Binary::kDiv && b.integer != -1) {
    return b.integer != 0 ? a.integer / b.integer : std::int64_t{0};
  }
  // Dividing by -1 is multiplying by it, which cannot trap.
  return static_cast<std::int64_t>(apply_to<std::uint64_t>(kind, a.integer, b.integer));
}

Value& convert(Builder& builder, Value& constant, sc_element_type type) {
  if (constant.type == type) return constant;
  const Numbers numbers = builder.numbers_of(constant, constant.shape);
  return builder.tabulate(type, constant.shape, [&](std::int64_t i) { return numbers.at(i); });
}

Value& combine_any(Builder& builder, Binary kind, Value& a, Value& b) {
  if (a.type != b.type) {
    return builder.refuse(SC_INVALID_ARGUMENT)
           << "cannot combine " << type_name(a.type) << " with " << type_name(b.type);
  }
  if (builder.computes_in(a.type)) return combine(builder, kind, a, b);
  return tabulate_pairs(builder, a.type, a, b,
                        [&](Number x, Number y) { return exactly(kind, a.type, x, y); });
}

}  // namespace specconv::onnx
