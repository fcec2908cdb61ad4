// Operators that make constants, and those that change only a tensor's shape or type.
#include "ops/onnx/flat_form.hpp"
#include "ops/onnx/lowering.hpp"
#include "ops/typed.hpp"

namespace specconv::onnx {
namespace {

Value& constant(Call& call) {
  if (Value* value = call.tensor("value")) return *value;
  const struct {
    const char* name;
    sc_element_type type;
    bool is_list;
  } forms[] = {{"value_float", SC_ELEMENT_FLOAT32, false},
               {"value_floats", SC_ELEMENT_FLOAT32, true},
               {"value_int", SC_ELEMENT_INT64, false},
               {"value_ints", SC_ELEMENT_INT64, true}};
  for (const auto& form : forms) {
    const Numbers numbers = call.numbers(form.name);
    if (!call.has(form.name) || (!form.is_list && numbers.size() != 1)) continue;
    return call.builder.tabulate(form.type, form.is_list ? Shape{numbers.size()} : Shape{},
                                 [&](std::int64_t i) { return numbers.at(i); });
  }
  return call.unsupported() << "is supported only for dense numbers";
}

Value& constant_of_shape(Call& call) {
  Value* const value = call.tensor("value");
  Value& one = value != nullptr ? reshape(call.builder, *value, {})
                                : call.builder.scalar(0, SC_ELEMENT_FLOAT32);
  return expand(call.builder, one, call.shape(call.known(0)));
}

Value& shape(Call& call) {
  const Shape& sizes = call.input().shape;
  const auto bound = [&](std::int64_t axis) {
    return clamped<std::int64_t>(axis < 0 ? axis + sizes.rank : axis, 0, sizes.rank);
  };
  const std::int64_t start = bound(call.integer("start", 0));
  const std::int64_t end = greater(start, bound(call.integer("end", sizes.rank)));
  return call.builder.tabulate(SC_ELEMENT_INT64, {end - start},
                               [&](std::int64_t i) { return sizes.sizes[start + i]; });
}

Value& size(Call& call) {
  return call.builder.tabulate(SC_ELEMENT_INT64, {},
                               [&](std::int64_t) { return call.input().shape.elements(); });
}

Value& range(Call& call) {
  call.has("stash_type");
  const Numbers start = call.known(0), limit = call.known(1), step = call.known(2);
  if (start.size() != 1 || limit.size() != 1 || step.size() != 1 || step.at(0).real == 0) {
    return call.invalid() << "needs three single numbers, and a step that is not 0";
  }
  const sc_element_type type = call.input().type;
  const Number count = ceil((limit.at(0).real - start.at(0).real) / step.at(0).real);
  const Number first = start.at(0), stride = step.at(0);
  return call.builder.tabulate(
      type, {greater<std::int64_t>(count.integer, 0)}, [&](std::int64_t i) -> Number {
        if (is_real(type)) return first.real + static_cast<double>(i) * stride.real;
        return static_cast<std::int64_t>(first.integer +
                                         static_cast<std::uint64_t>(i) * stride.integer);
      });
}

Value& cast_to(Call& call, std::int64_t type) {
  for (const char* for_small_floats : {"saturate", "round_mode"}) call.has(for_small_floats);
  if (type != static_cast<sc_element_type>(type) || sc_element_bytes(static_cast<int>(type)) == 0) {
    return call.unsupported() << "to ONNX's element type " << type << " is not supported";
  }
  const sc_element_type to = call.builder.type_for(static_cast<sc_element_type>(type));
  if (to == call.named_type(0)) return call.input();
  return call.widened(cast(call.builder, call.input(), to));
}

Value& dropout(Call& call) {
  for (const char* for_training : {"ratio", "seed"}) call.has(for_training);
  const Numbers training = call.known(2);
  if (!training.empty() && training[0] != 0)
    return call.unsupported() << "cannot run in training mode; export the model after eval()";
  if (call.outputs.size() > 1) {
    Value& kept = call.builder.scalar(
        1, call.opset < 10 ? call.input().type : sc_element_type{SC_ELEMENT_BOOL});
    call.outputs[1] = &expand(call.builder, kept, call.input().shape);
  }
  return call.input();
}

Value& reshape_to_sizes(Call& call) {
  Value& x = call.input();
  Shape shape = call.shape(call.known(1));
  const bool allows_zero = call.flag("allowzero");
  int free_axis = -1;
  for (int axis = 0; axis < shape.rank; ++axis) {
    if (shape[axis] == 0 && !allows_zero && axis < x.shape.rank) shape[axis] = x.shape[axis];
    if (shape[axis] == -1 && free_axis < 0) free_axis = axis;
  }
  if (free_axis >= 0) {
    const Shape rest = without(shape, 1U << free_axis);
    if (!call.builder.check(rest) || rest.elements() == 0 ||
        x.shape.elements() % rest.elements() != 0) {
      return call.misshapen() << "cannot make " << x.shape << " into " << shape;
    }
    shape[free_axis] = x.shape.elements() / rest.elements();
  }
  return reshape(call.builder, x, shape);
}

Value& flatten(Call& call) {
  const Shape& shape = call.input().shape;
  const std::int64_t given = call.integer("axis", 1);
  const int axis = given == shape.rank ? shape.rank : call.axis(given, shape.rank);
  return reshape(call.builder, call.input(),
                 {without(shape, ~axes_between(0, axis)).elements(), shape.elements(axis)});
}

Value& squeeze(Call& call) {
  const Shape& shape = call.input().shape;
  Axes axes = call.axes(call.numbers_or_input("axes", 1), shape.rank);
  const bool takes_all = axes == 0;
  for (int axis = 0; axis < shape.rank; ++axis) {
    if (takes_all && shape[axis] == 1) axes |= 1U << axis;
    if (has_axis(axes, axis) && shape[axis] != 1) {
      return call.misshapen() << "cannot drop axis " << axis << " of " << shape;
    }
  }
  return reshape(call.builder, call.input(), without(shape, axes));
}

Value& unsqueeze(Call& call) {
  const Shape& old = call.input().shape;
  const Numbers numbers = call.numbers_or_input("axes", 1);
  Shape shape = old;
  for (std::int64_t i = 0; i < numbers.size() && call.ok(); ++i) call.builder.push(shape, 1);
  const Axes axes = call.axes(numbers, shape.rank);
  for (int axis = 0, source = 0; axis < shape.rank; ++axis) {
    shape[axis] = has_axis(axes, axis) ? 1 : old[source++];
  }
  return reshape(call.builder, call.input(), shape);
}

// If and Else each give whether the branch after them is taken.
template <bool kTakenOn>
Value& is_taken(Call& call) {
  const Numbers condition = call.known(0);
  if (condition.size() != 1)
    return call.misshapen() << "needs one truth value, not " << call.input().shape;
  return call.builder.scalar((condition[0] != 0) == kTakenOn ? 1 : 0, SC_ELEMENT_BOOL);
}

Value& identity(Call& call) { return call.input(); }

constexpr Lowering kAll[] = {
    {"Cast", 1, 1, [](Call& call) -> Value& { return cast_to(call, call.integer("to", 0)); }},
    {"CastLike", 2, 2, [](Call& call) -> Value& { return cast_to(call, call.named_type(1)); }, 0,
     0b10},
    {"Constant", 0, 0, constant},
    {"ConstantOfShape", 1, 1, constant_of_shape, 0b1},
    {"Dropout", 1, 3, dropout, 0b100},
    {"Flatten", 1, 1, flatten},
    {"Identity", 1, 1, identity},
    {"If", 1, 1, is_taken<true>, 0b1},
    {kElse, 1, 1, is_taken<false>},
    {kEndIf, 1, 3, identity},  // the reader gives it only the result of the branch that is taken
    {"Range", 3, 3, range, 0b111},
    {"Reshape", 2, 2, reshape_to_sizes, 0b10},
    {"Shape", 1, 1, shape, 0, 0b1},
    {"Size", 1, 1, size, 0, 0b1},
    {"Squeeze", 1, 2, squeeze, 0b10},
    {"Unsqueeze", 1, 2, unsqueeze, 0b10},
};

}  // namespace

constinit const Family kShapes = {"shapes", kAll};

}  // namespace specconv::onnx
