// Operators that only rearrange elements, and mostly need not move them.
#include "ops/primitives/loops.hpp"

namespace specconv::ops {
namespace {

void request_through_view(const Node& node) {
  const int wanted = node.output().place.wanted_axis;
  if (wanted != kAnyAxis) want_fastest(node.input(), node.attributes<View>().sources[wanted]);
}

void place_view(const Node& node) {
  const auto& view = node.attributes<View>();
  const Value& input = node.input();
  Strides strides;
  std::int64_t offset = 0;
  for (int axis = 0; axis < input.shape.rank; ++axis) {
    offset += view.starts[axis] * input.place.strides[axis];
  }
  for (int axis = 0; axis < node.output().shape.rank; ++axis) {
    if (view.sources[axis] == View::kRepeats) continue;
    strides[axis] = view.steps[axis] * input.place.strides[view.sources[axis]];
  }
  share_memory(node.output(), input, strides, offset);
}

// A copy writes the output under the input's shape, which the plain order always allows.
void place_reshaped(const Node& node) {
  const Value& input = node.input();
  Value& output = node.output();
  Strides strides;
  if (restride(input.shape, input.place.strides, output.shape, strides)) {
    return share_memory(output, input, strides);
  }
  const int wanted = output.place.wanted_axis;
  const bool obliges =
      restride(output.shape, dense_strides(output.shape, wanted), input.shape, strides);
  give_own_memory(output, obliges ? wanted : kAnyAxis);
}

bool is_view(const Node& node) { return node.output().place.owner != &node.output(); }

void reshape(const Node& node, const Frame& frame) {
  if (is_view(node)) return;
  const Value &input = node.input(), &output = node.output();
  Tensor target = tensor_of(frame, output);
  restride(output.shape, output.place.strides, input.shape, target.strides);
  run_copy(frame, input.shape, tensor_of(frame, input), target);
}

// Calls body(input, where it starts along the axis).
template <class Body>
void for_each_part(const Node& node, const Body& body) {
  std::int64_t start = 0;
  for (const Use& use : node.inputs) {
    body(*use.value, start);
    start += use.value->shape[node.attributes<Concat>().axis];
  }
}

std::int64_t offset_of_part(const Node& node, std::int64_t start) {
  return start * node.output().place.strides[node.attributes<Concat>().axis];
}

bool is_in_place(const Node& node, const Value& part, std::int64_t start) {
  const Value& output = node.output();
  return part.place.owner == output.place.owner && have_same_strides(part, output) &&
         part.place.offset == output.place.offset + offset_of_part(node, start);
}

void place_concatenation(const Node& node) {
  const Value* largest = &node.input();
  const auto merit = [](const Value& part) {
    return part.is_constant() ? 0 : part.shape.elements();
  };
  for (const Use& use : node.inputs) {
    if (merit(*use.value) > merit(*largest)) largest = use.value;
  }
  const int wanted = node.output().place.wanted_axis;
  give_own_memory(node.output(), wanted != kAnyAxis ? wanted : fastest_axis(*largest));
}

void request_parts(const Node& node) {
  Value& output = node.output();
  place_concatenation(node);
  output.place.is_whole = false;  // its parts may have other readers
  const int axis = fastest_axis(output);
  for_each_part(node, [&](Value& part, std::int64_t start) {
    want_fastest(part, axis);
    if (part.producer != nullptr && part.producer->op->writes_any_strides &&
        part.type == output.type && !is_sum_of_program(part) && fastest_axis(part) == axis) {
      share_memory(part, output, output.place.strides, offset_of_part(node, start));
    }
  });
}

bool are_all_in_place(const Node& node) {
  bool all = true;
  for_each_part(node,
                [&](Value& part, std::int64_t start) { all &= is_in_place(node, part, start); });
  return all;
}

void concatenate(const Node& node, const Frame& frame) {
  const Tensor output = tensor_of(frame, node.output());
  for_each_part(node, [&](const Value& part, std::int64_t start) {
    if (is_in_place(node, part, start)) return;
    run_copy(frame, part.shape, tensor_of(frame, part),
             output.moved(node.attributes<Concat>().axis, start));
  });
}

}  // namespace

constexpr Operator kView{
    .name = "View",
    .attribute_bytes = sizeof(View),
    .request = request_through_view,
    .place = place_view,
    .is_free = [](const Node&) { return true; },
};

constexpr Operator kReshape{
    .name = "Reshape",
    .place = place_reshaped,
    .is_free = is_view,
    .run = reshape,
};

constexpr Operator kConcat{
    .name = "Concat",
    .attribute_bytes = sizeof(Concat),
    .request = request_parts,
    .place = place_concatenation,
    .writes_any_strides = true,
    .is_free = are_all_in_place,
    .run = concatenate,
};

}  // namespace specconv::ops
