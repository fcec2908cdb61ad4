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
void place_reshaped_copy(const Node& node) {
  Value& output = node.output();
  const int wanted = output.place.wanted_axis;
  Strides strides;
  const bool obliges =
      restride(output.shape, dense_strides(output.shape, wanted), node.input().shape, strides);
  give_own_memory(output, obliges ? wanted : kAnyAxis);
}

void place_reshaped(const Node& node) {
  const Value& input = node.input();
  Strides strides;
  if (!restride(input.shape, input.place.strides, node.output().shape, strides))
    return place_reshaped_copy(node);
  share_memory(node.output(), input, strides);
}

bool is_view(const Node& node) { return node.output().place.owner != &node.output(); }

void copy_reshaped(const Node& node, const Frame& frame) {
  const Value &input = node.input(), &output = node.output();
  Tensor target = tensor_of(frame, output);
  restride(output.shape, output.place.strides, input.shape, target.strides);
  run_copy(frame, input.shape, tensor_of(frame, input), target);
}

void reshape(const Node& node, const Frame& frame) {
  if (!is_view(node)) copy_reshaped(node, frame);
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
        part.type == output.type && !is_sum_of_program(part) && fastest_axis(part) == axis &&
        may_share_memory(part, output)) {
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

// At the positions in `range` along the axis, or at all if that is empty.
void copy_parts(const Node& node, const Frame& frame, int axis, Range range) {
  const Tensor output = tensor_of(frame, node.output()).moved(axis, range.begin);
  for_each_part(node, [&](const Value& part, std::int64_t start) {
    if (is_in_place(node, part, start)) return;
    Shape shape = part.shape;
    if (range.size() > 0) shape[axis] = range.size();
    run_copy(frame, shape, tensor_of(frame, part).moved(axis, range.begin),
             output.moved(node.attributes<Concat>().axis, start));
  });
}

// Parts that interleave in memory share its lines, so they all fill one piece while that is cached.
void concatenate(const Node& node, const Frame& frame) {
  constexpr std::int64_t kPieceElements = 32768;  // an eighth of a large L2 cache
  const Value& output = node.output();
  const Strides& strides = output.place.strides;
  const int joined = node.attributes<Concat>().axis;
  int slowest = joined;
  for (int axis = 0; kHasVectors && axis < output.shape.rank; ++axis) {
    if (output.shape[axis] >= 8 * frame.workers && strides[axis] > strides[slowest]) slowest = axis;
  }
  if (!kHasVectors || slowest == joined) return copy_parts(node, frame, joined, {});
  const auto size = static_cast<Index>(output.shape[slowest]);
  const std::int64_t slice_elements = output.shape.elements() / size;
  const auto piece = static_cast<Index>(ceil_div(kPieceElements, slice_elements));
  team_for(output.shape.elements(), frame).split(size, [&](int, Range share) {
    StopCheck check(frame.context);
    for (Index first = share.begin; first < share.end; first += piece) {
      if (check.stops_before(piece * slice_elements)) return;
      copy_parts(node, alone(frame), slowest, {first, lesser(first + piece, share.end)});
    }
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

constexpr Operator kReshapedCopy{
    .name = "Reshape",
    .place = place_reshaped_copy,
    .run = copy_reshaped,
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
