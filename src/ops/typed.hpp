// The primitives for elements of any type, as functions of values.
#pragma once

#include "ops/primitives/typed.hpp"
#include "ops/tensors.hpp"

namespace specconv::ops {

Value& cast(Builder& builder, Value& x, sc_element_type type);
// Both have one type. A comparison gives booleans.
Value& exactly(Builder& builder, Exact operation, Value& a, Value& b);
Value& exactly(Builder& builder, Exact operation, Value& a, double b);
// Like combine(), for any type. The kind is one that Exact has too.
Value& combine_any(Builder& builder, Binary kind, Value& a, Value& b);
Value& where(Builder& builder, Value& condition, Value& yes, Value& no);

// Along an axis: all running totals, the last of them, and the positions of kTop.
Value& scan(Builder& builder, Exact join, Value& x, int axis, bool from_end = false);
Value& join_along(Builder& builder, Exact join, Value& x, int axis);
Value& top(Builder& builder, Top how, Value& x, int axis, std::int64_t count);

// A table and its indices, as Indexing describes them.
struct Picks {
  Indexing indexing = {};
  Shape shape = {};  // of the picked tensor
  Value* indices[kMaxRank] = {};
  int index_count = 0;
};
// Each index picks along the axis, at its own position along the others.
Picks element_picks(Builder& builder, const Value& table, Value& indices, int axis);
Value& gather(Builder& builder, Value& table, const Picks& picks);
Value& scatter(Builder& builder, Value& table, const Picks& picks, Value& updates);

}  // namespace specconv::ops
