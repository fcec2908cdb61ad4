// Matrix products. One with a single matrix on the right runs as a convolution of one tap.
#include "ops/onnx/lowering.hpp"

namespace specconv::onnx {
namespace {

Shape with_last(Shape shape, std::int64_t size) {
  shape[shape.rank - 1] = size;
  return shape;
}

// `a` has two axes or more, and `b` two.
Value& times_matrix(Builder& builder, Value& a, Value& b) {
  const Shape result = with_last(a.shape, b.shape[1]);
  Value* rows = &a;
  if (a.shape.rank > 2 + SC_MAX_RANK) {
    rows = &reshape(builder, a, {with_last(a.shape, 1).elements(), b.shape[0]});
  }
  if (!builder.ok()) return builder.nothing();
  return reshape(builder, times_rows(builder, *rows, swap_last_axes(builder, b)), result);
}

Value& times_matrices(Builder& builder, Value& a, Value& b, const Shape& result) {
  const std::int64_t depth = a.shape[a.shape.rank - 1];
  Shape right = result;
  right[right.rank - 2] = depth;
  Value& left = expand(builder, a, with_last(result, depth));
  return multiply_matrices(builder, left, expand(builder, b, right));
}

// Both have two axes or more.
Value& multiply(Call& call, Value& a, Value& b) {
  Builder& builder = call.builder;
  if (!call.ok()) return builder.nothing();
  const std::int64_t depth = a.shape[a.shape.rank - 1];
  if (depth != b.shape[b.shape.rank - 2]) {
    return call.misshapen() << "cannot multiply " << a.shape << " by " << b.shape;
  }
  const Shape result =
      common_shape(builder, with_last(a.shape, 1), collapsed(b.shape, 1U << (b.shape.rank - 2)));
  if (!builder.check(result)) return builder.nothing();
  if (depth == 0 || result.elements() == 0) return expand(builder, builder.scalar(0), result);
  return b.shape.rank == 2 ? times_matrix(builder, a, b) : times_matrices(builder, a, b, result);
}

Value& multiply_any(Call& call, Value& a, Value& b) {
  Builder& builder = call.builder;
  if (!is_real(a.type))
    return call.unsupported() << "with " << type_name(a.type) << " is not supported";
  if (a.shape.rank == 0 || b.shape.rank == 0)
    return call.misshapen() << "cannot take a single number";
  const bool is_row = a.shape.rank == 1, is_column = b.shape.rank == 1;
  Value& y = multiply(call, is_row ? reshape(builder, a, {1, a.shape[0]}) : a,
                      is_column ? reshape(builder, b, {b.shape[0], 1}) : b);
  if (!call.ok()) return y;
  const Axes added = (Axes{is_row} | Axes{is_column} << 1) << (y.shape.rank - 2);
  return reshape(builder, y, without(y.shape, added));
}

Value& matmul(Call& call) { return multiply_any(call, call.input(), call.input(1)); }

Value& gemm(Call& call) {
  Builder& builder = call.builder;
  if (call.input(1).shape.rank != 2) {
    return call.misshapen() << "cannot multiply " << call.input().shape << " by "
                            << call.input(1).shape;
  }
  const auto operand = [&](int i, const char* flag) -> Value& {
    Value& given = call.input(i);
    return call.flag(flag) && given.shape.rank > 1 ? swap_last_axes(builder, given) : given;
  };
  const auto scaled = [&](Value& value, double factor) -> Value& {
    return factor == 1 ? value : combine(builder, Binary::kMul, value, factor);
  };
  Value& a = operand(0, "transA");
  Value& y = scaled(multiply_any(call, a, operand(1, "transB")), call.real("alpha", 1));
  const double beta = call.real("beta", 1);
  if (call.optional(2) == nullptr || beta == 0) return y;
  return combine(builder, Binary::kAdd, y, expand(builder, scaled(call.input(2), beta), y.shape));
}

constexpr Lowering kAll[] = {
    {"Gemm", 2, 3, gemm},
    {"MatMul", 2, 2, matmul},
};

}  // namespace

constinit const Family kProducts = {"products", kAll};

}  // namespace specconv::onnx
