// Decides where each value lies. Most keep their axes in order, but for one that is moved
// to be the fastest: with the channels there, that is channels last.
#pragma once

#include "graph/graph.hpp"

namespace specconv::graph {

// First readers state their wishes, last to first, and a concatenation hands its inputs their
// places in its output. Then each node places its output, first to last.
void lay_out(Graph& graph);

// Whether a node that has been placed must run.
bool has_work(const Node& node);

// Without gaps. kAnyAxis leaves the last axis the fastest.
Strides dense_strides(const Shape& shape, int fastest_axis = kAnyAxis);

// kAnyAxis if all of its elements are one.
int fastest_axis(const Value& value);

// Those that a broadcast repeats count once.
std::int64_t distinct_elements(const Value& value);

// For reading `value` as if it had `shape`, under NumPy's rules for broadcasting.
Strides broadcast_strides(const Value& value, const Shape& shape);

// Whether the same elements, in the same order, can be read with another shape.
bool restride(const Shape& from, const Strides& strides, const Shape& to, Strides& result);

// Axes of size 1 do not count.
bool have_same_strides(const Value& a, const Value& b);

// Results that the workers of a group compute twice must lie in memory of each worker's own.
bool may_share_memory(const Value& a, const Value& b);

// For an operator's `request` and `place`. The last two leave a placed value alone.
void want_fastest(Value& value, int axis);
void give_own_memory(Value& value, int fastest_axis);
void share_memory(Value& value, const Value& with, const Strides& strides, std::int64_t offset = 0);

}  // namespace specconv::graph
