// How each primitive can be cut in inference, and what its pieces meet.
#pragma once

#include <algorithm>

#include "passes/groups/group.hpp"

namespace specconv::passes {

// Sets the `image_axes` of a node's outputs, from those of its inputs.
void find_image_axes(const Node& node);

inline Index size_along(const Value& value, int cut) {
  const int axis = value.image_axis(cut);
  return axis != kNoAxis && axis < value.shape.rank ? static_cast<Index>(value.shape[axis]) : 1;
}

// Whether the node is a reduction over all rows and columns. A group takes it as a reduction of
// each part of each row, and leaves the rest to a node after it.
bool sums_image(const Node& node);

// Sets all of a member but its part in a group. Returns a bit for each cut that it allows.
unsigned describe(Builder& builder, Node& node, Member& member);

// Whether a reshape changes the length of a cut, so that its two sides cannot share a ring.
inline bool rescales(const Member& member) {
  return std::ranges::any_of(member.operands[0].reach,
                             [](const Reach& reach) { return !reach.is_identity(); });
}

// Whether the pieces of an input, along a cut, are those that its producer would write.
bool follows(const Member& member, std::size_t input, int cut);

}  // namespace specconv::passes
