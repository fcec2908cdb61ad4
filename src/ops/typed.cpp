#include "ops/typed.hpp"

namespace specconv::ops {
namespace {

Value& add(Builder& builder, const Operator& op, std::span<Value* const> inputs,
           const void* attributes, const Shape& shape, sc_element_type type) {
  Value& result = builder.move(op, inputs, attributes, shape, type);
  if (result.is_constant() || !builder.target().oblivious) return result;
  return builder.refuse(SC_UNSUPPORTED)
         << "would show its data in branches or addresses, so it cannot be oblivious";
}

Value& map(Builder& builder, Exact operation, std::initializer_list<Value*> inputs,
           sc_element_type type) {
  Shape shape;
  for (const Value* input : inputs) shape = common_shape(builder, shape, input->shape);
  return add(builder, kExactMap, {inputs.begin(), inputs.size()}, &operation, shape, type);
}

bool check_alike(Builder& builder, const Value& a, const Value& b) {
  if (a.type != b.type) {
    builder.refuse(SC_INVALID_ARGUMENT)
        << "cannot combine " << type_name(a.type) << " with " << type_name(b.type);
  }
  return builder.ok();
}

// The result has `count` elements along the axis.
Value& along_lines(Builder& builder, const Operator& op, const void* attributes, Value& x, int axis,
                   std::int64_t count, sc_element_type type) {
  Shape shape = x.shape;
  Shape lines = {without(shape, ~axes_between(0, axis)).elements(), shape[axis],
                 shape.elements(axis + 1)};
  Value* const input = &reshape(builder, x, lines);
  shape[axis] = lines[1] = count;
  return reshape(builder, add(builder, op, {&input, 1}, attributes, lines, type), shape);
}

Value& add_indexing(Builder& builder, const Operator& op, Value& table, const Picks& picks,
                    Value* updates) {
  Value* inputs[kMaxRank + 2] = {&table};
  std::size_t count = 1;
  for (Value* indices : std::span(picks.indices, picks.index_count)) {
    if (indices->type != SC_ELEMENT_INT64 && indices->type != SC_ELEMENT_INT32) {
      return builder.refuse(SC_INVALID_ARGUMENT)
             << "needs indices of int32 or int64, not " << type_name(indices->type);
    }
    inputs[count++] = indices;
  }
  if (updates != nullptr) inputs[count++] = updates;
  return add(builder, op, {inputs, count}, &picks.indexing,
             updates != nullptr ? table.shape : picks.shape, table.type);
}

// If the value was only widened from that type, and then viewed, the same view of what it was.
Value* before_widening(Builder& builder, const Value& x, sc_element_type type, int most_views = 4) {
  const Node* const node = x.type == SC_ELEMENT_FLOAT32 ? x.producer : nullptr;
  if (node != nullptr && node->op == &kExactMap && node->attributes<Exact>() == Exact::kCast)
    return node->input().type == type ? &node->input() : nullptr;
  if (node == nullptr || node->op != &kView || most_views == 0) return nullptr;
  Value* const inner = before_widening(builder, node->input(), type, most_views - 1);
  return inner != nullptr ? &builder.move(kView, {&inner, 1}, node->attribute_memory, x.shape)
                          : nullptr;
}

}  // namespace

Value& cast(Builder& builder, Value& x, sc_element_type type) {
  if (x.type == type) return x;
  if (Value* const original = is_half(type) ? before_widening(builder, x, type) : nullptr)
    return *original;
  const bool needs_float32 = is_half(x.type) || is_half(type);
  const bool has_float32 = x.type == SC_ELEMENT_FLOAT32 || type == SC_ELEMENT_FLOAT32;
  Value& from = needs_float32 && !has_float32 ? cast(builder, x, SC_ELEMENT_FLOAT32) : x;
  return map(builder, Exact::kCast, {&from}, type);
}

Value& exactly(Builder& builder, Exact operation, Value& a, Value& b) {
  const bool compares = operation >= Exact::kEqual && operation <= Exact::kLessOrEqual;
  check_alike(builder, a, b);
  return map(builder, operation, {&a, &b}, compares ? sc_element_type{SC_ELEMENT_BOOL} : a.type);
}

Value& exactly(Builder& builder, Exact operation, Value& a, double b) {
  return exactly(builder, operation, a, builder.scalar(b, a.type));
}

Value& combine_any(Builder& builder, Binary kind, Value& a, Value& b) {
  if (check_alike(builder, a, b) && builder.computes_in(a.type))
    return combine(builder, kind, a, b);
  return exactly(builder,
                 kind == Binary::kAdd   ? Exact::kAdd
                 : kind == Binary::kSub ? Exact::kSub
                 : kind == Binary::kMul ? Exact::kMul
                 : kind == Binary::kDiv ? Exact::kDiv
                 : kind == Binary::kMax ? Exact::kMax
                                        : Exact::kMin,
                 a, b);
}

Value& where(Builder& builder, Value& condition, Value& yes, Value& no) {
  if (condition.type != SC_ELEMENT_BOOL) {
    return builder.refuse(SC_INVALID_ARGUMENT)
           << "needs a condition of bool, not " << type_name(condition.type);
  }
  check_alike(builder, yes, no);
  return map(builder, Exact::kWhere, {&yes, &no, &condition}, yes.type);
}

Value& scan(Builder& builder, Exact join, Value& x, int axis, bool from_end) {
  const std::int64_t size = x.shape[axis];
  const auto turned = [&](Value& value) -> Value& {
    return from_end ? slice(builder, value, axis, size - 1, size, -1) : value;
  };
  return turned(along_lines(builder, kScan, &join, turned(x), axis, size, x.type));
}

Value& join_along(Builder& builder, Exact join, Value& x, int axis) {
  if (x.shape[axis] > 0) return along_lines(builder, kScan, &join, x, axis, 1, x.type);
  constexpr double kNeutral[] = {0, 1, -__builtin_inf(), __builtin_inf()};
  double neutral = kNeutral[static_cast<int>(join)];
  if (x.type == SC_ELEMENT_INT32) neutral = clamped<double>(neutral, INT32_MIN, INT32_MAX);
  if (x.type == SC_ELEMENT_INT8) neutral = clamped<double>(neutral, INT8_MIN, INT8_MAX);
  if (x.type == SC_ELEMENT_UINT8) neutral = clamped<double>(neutral, 0, UINT8_MAX);
  if (x.type == SC_ELEMENT_BOOL) neutral = clamped<double>(neutral, 0, 1);
  return expand(builder, builder.scalar(neutral, x.type), collapsed(x.shape, 1U << axis));
}

Value& top(Builder& builder, Top how, Value& x, int axis, std::int64_t count) {
  if (count < 0 || count > x.shape[axis])
    return builder.refuse(SC_INVALID_SHAPE) << "cannot pick " << count << " of " << x.shape[axis];
  return along_lines(builder, kTop, &how, x, axis, count, SC_ELEMENT_INT64);
}

Picks element_picks(Builder& builder, const Value& table, Value& indices, int axis) {
  Picks picks{{axis}, indices.shape, {&indices}, 1};
  bool fits = indices.shape.rank == table.shape.rank;
  for (int other = 0; other < table.shape.rank; ++other) {
    picks.indexing.sources[other] = other != axis ? other : View::kRepeats;
    fits = fits && (other == axis || indices.shape[other] <= table.shape[other]);
  }
  if (!fits)
    builder.refuse(SC_INVALID_SHAPE) << "cannot index " << table.shape << " with " << indices.shape;
  return picks;
}

Value& gather(Builder& builder, Value& table, const Picks& picks) {
  return add_indexing(builder, kGather, table, picks, nullptr);
}

Value& scatter(Builder& builder, Value& table, const Picks& picks, Value& updates) {
  if (check_alike(builder, table, updates) && updates.shape != picks.shape) {
    return builder.refuse(SC_INVALID_SHAPE)
           << "needs updates of " << picks.shape << ", not " << updates.shape;
  }
  return add_indexing(builder, kScatter, table, picks, &updates);
}

}  // namespace specconv::ops
