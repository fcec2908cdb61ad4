#include "graph/layout.hpp"

#include <algorithm>

namespace specconv::graph {

void lay_out(Graph& graph) {
  // Until a node is placed again, its strides are those that it would choose alone.
  for (Node& node : graph) {
    for (Value& output : node.outputs) {
      if (output.place.is_in_arena()) output.place = {.strides = output.place.strides};
    }
  }
  for (const Node* node = &graph.last(); node != nullptr; node = node->previous) {
    if (node->op->request != nullptr) node->op->request(*node);
  }
  for (const Node& node : graph) {
    if (node.op->place != nullptr) node.op->place(node);
  }
}

bool has_work(const Node& node) {
  if (node.is_split()) return true;
  return node.op->run != nullptr && (node.op->is_free == nullptr || !node.op->is_free(node)) &&
         std::ranges::any_of(node.outputs,
                             [](const Value& output) { return output.shape.elements() > 0; });
}

Strides dense_strides(const Shape& shape, int fastest_axis) {
  Strides strides;
  std::int64_t stride = 1;
  const auto add = [&](int axis) {
    strides[axis] = stride;
    stride *= greater<std::int64_t>(shape[axis], 1);
  };
  if (fastest_axis != kAnyAxis) add(fastest_axis);
  for (int axis = shape.rank - 1; axis >= 0; --axis) {
    if (axis != fastest_axis) add(axis);
  }
  return strides;
}

int fastest_axis(const Value& value) {
  int fastest = kAnyAxis;
  std::int64_t shortest = INT64_MAX;
  for (int axis = 0; axis < value.shape.rank; ++axis) {
    const std::int64_t step = greater(value.place.strides[axis], -value.place.strides[axis]);
    if (value.shape[axis] == 1 || step == 0 || step > shortest) continue;
    fastest = axis;
    shortest = step;
  }
  return fastest;
}

std::int64_t distinct_elements(const Value& value) {
  std::int64_t count = 1;
  for (int axis = 0; axis < value.shape.rank; ++axis) {
    if (value.place.strides[axis] != 0) count *= value.shape[axis];
  }
  return count;
}

Strides broadcast_strides(const Value& value, const Shape& shape) {
  Strides strides;
  for (int axis = 0; axis < value.shape.rank; ++axis) {
    if (value.shape[axis] == 1) continue;
    strides[axis + shape.rank - value.shape.rank] = value.place.strides[axis];
  }
  return strides;
}

bool restride(const Shape& from, const Strides& strides, const Shape& to, Strides& result) {
  result = {};
  if (from.elements() == 0) return true;
  // A run is evenly spaced elements of one or more axes. Each new axis must lie within one.
  int source = from.rank;
  std::int64_t run = 1, stride = 0;
  for (int axis = to.rank - 1; axis >= 0; --axis) {
    while (run % to[axis] != 0) {
      if (from[--source] == 1) continue;
      if (run == 1) stride = strides[source];
      if (strides[source] != stride * run) return false;
      run *= from[source];
    }
    result[axis] = stride;
    stride *= to[axis];
    run /= to[axis];
  }
  return true;
}

bool have_same_strides(const Value& a, const Value& b) {
  for (int axis = 0; axis < a.shape.rank; ++axis) {
    if (a.shape[axis] > 1 && a.place.strides[axis] != b.place.strides[axis]) return false;
  }
  return true;
}

bool may_share_memory(const Value& a, const Value& b) {
  const auto private_to = [](const Value& value) -> const FusedGroup* {
    return value.producer != nullptr && value.producer->overlaps ? value.producer->group : nullptr;
  };
  return private_to(a) == private_to(b);
}

void want_fastest(Value& value, int axis) {
  if (axis >= 0) value.place.wanted_axis = axis;
}

void give_own_memory(Value& value, int fastest_axis) {
  if (value.place.owner != nullptr) return;
  value.place.owner = &value;
  value.place.strides = dense_strides(value.shape, fastest_axis);
  value.place.is_whole = true;
}

void share_memory(Value& value, const Value& with, const Strides& strides, std::int64_t offset) {
  if (value.place.owner != nullptr) return;
  value.place.owner = with.place.owner;
  value.place.strides = strides;
  value.place.offset = value.shape.elements() > 0 ? with.place.offset + offset : 0;
}

}  // namespace specconv::graph
