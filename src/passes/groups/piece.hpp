// A node as it looks from within one piece.
#pragma once

#include "passes/groups/walk.hpp"

namespace specconv::passes {

// Whether the operator's attributes speak of positions.
bool has_positions(const Operator& op);

// Room for such attributes.
union PieceAttributes {
  struct ShiftedResample {
    Resample own;
    const Resample* whole;
    Index first_output, first_input;
  };

  PieceAttributes() {}

  Conv conv;
  Pooling pooling;
  Program program;
  ShiftedResample resample;
};

// Sets the shapes of the node's operands and, if they have positions, its attributes. met(operand,
// cut) is what the piece meets of an operand.
using Met = Range (Reach::*)(Range) const;
void shape_piece(const Member& member, const Box& piece, Met met, const Node& node);

}  // namespace specconv::passes
