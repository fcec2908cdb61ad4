// Between real numbers and bytes. A file that has these around ordinary operators needs no others.
#include "ops/onnx/lowering.hpp"
#include "ops/quantized.hpp"
#include "ops/typed.hpp"

namespace specconv::onnx {
namespace {

// A scale or a zero point: for the whole tensor, for each position along an axis, or for each block
// of those.
Value& spread(Call& call, Value& numbers) {
  Builder& builder = call.builder;
  const Shape& shape = call.input().shape;
  const std::int64_t number = call.integer("axis", 1), block = call.integer("block_size", 0);
  if (numbers.shape.elements() == 1) return reshape(builder, numbers, {});
  const int axis = call.axis(number, shape.rank);
  if (!call.ok() || block == 0) return along_axis(builder, numbers, shape, axis);
  Shape blocks = shape;
  blocks[axis] = block > 0 ? ceil_div(shape[axis], block) : -1;
  if (numbers.shape != blocks) {
    return call.misshapen() << "has " << numbers.shape << " scales or zero points for blocks of "
                            << block << " along axis " << axis << " of " << shape;
  }
  return pick(builder, numbers, axis, shape[axis], [block](Index i) { return i / block; });
}

Value& zero_point(Call& call, sc_element_type type) {
  return call.optional(2) != nullptr ? spread(call, call.input(2)) : call.builder.scalar(0, type);
}

Value& quantize_linear(Call& call) {
  call.has("saturate");  // which concerns only real numbers of 8 bits
  call.has("precision");
  const std::int64_t type = call.integer("output_dtype", 0);
  if (type != 0 && type != SC_ELEMENT_UINT8 && type != SC_ELEMENT_INT8)
    return call.unsupported() << "with an output_dtype other than int8 and uint8 is not supported";
  Value& zero = zero_point(call, type == SC_ELEMENT_INT8 ? SC_ELEMENT_INT8 : SC_ELEMENT_UINT8);
  if (type != 0 && type != zero.type)
    return call.invalid() << "needs a zero point of its output_dtype";
  return quantize(call.builder, call.input(), spread(call, call.input(1)), zero);
}

Value& dequantize_linear(Call& call) {
  const std::int64_t type = call.integer("output_dtype", 0);
  if (type == SC_ELEMENT_FLOAT16 || type == SC_ELEMENT_BFLOAT16) {
    call.output_half = static_cast<sc_element_type>(type);
  } else if (type == SC_ELEMENT_FLOAT32) {
    call.output_half = 0;
  } else if (type != 0) {
    return call.unsupported() << "with the output_dtype " << type << " is not supported";
  }
  Value& zero = zero_point(call, call.input().type);
  return dequantize(call.builder, call.input(), spread(call, call.input(1)), zero);
}

// The range takes in 0. If that is all of it, the scale is 1.
Value& dynamic_quantize_linear(Call& call) {
  Builder& builder = call.builder;
  Value& x = call.input();
  const auto extreme = [&](Reduction reduction, Binary join) -> Value& {
    Value& own = reduce(builder, reduction, x, axes_between(0, x.shape.rank));
    return combine(builder, join, reshape(builder, own, {}), 0);
  };
  Value& least = extreme(Reduction::kMin, Binary::kMin);
  Value& range = combine(builder, Binary::kSub, extreme(Reduction::kMax, Binary::kMax), least);
  Value& scale = where(builder, exactly(builder, Exact::kEqual, range, 0), builder.scalar(1),
                       combine(builder, Binary::kDiv, range, 255));
  Value& zero = quantize(builder, apply(builder, {Unary::kNeg}, least), scale,
                         builder.scalar(0, SC_ELEMENT_UINT8));
  if (call.outputs.size() > 1) call.outputs[1] = &scale;
  if (call.outputs.size() > 2) call.outputs[2] = &zero;
  return quantize(builder, x, scale, zero);
}

constexpr Lowering kAll[] = {
    {"DequantizeLinear", 2, 3, dequantize_linear},
    {"DynamicQuantizeLinear", 1, 1, dynamic_quantize_linear},
    {"QuantizeLinear", 2, 3, quantize_linear},
    {"com.microsoft.DequantizeLinear", 2, 3, dequantize_linear},
    {"com.microsoft.QuantizeLinear", 2, 3, quantize_linear},
};

}  // namespace

constinit const Family kQuantization = {"quantization", kAll};

}  // namespace specconv::onnx
