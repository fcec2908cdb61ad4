// A product that walks down a wide matrix takes one line from each row, and the caches have few
// places for lines that far apart. An operand that is read often enough is first copied to strips.
#pragma once

#include "conv/solver.hpp"
#include "kernels/in_place.hpp"

namespace specconv::conv::in_place {

// The copy is [strip][term][column of the strip].
struct Strips {
  Index width = 0;  // 0 where the operand is read in place
  Index terms = 0;  // the most

  // For the left operand, which meets `columns`, and the right one, which meets `rows`.
  static Strips of_left(Index terms, Index rows, Index columns) {
    return {rows >= kLeftWidth && columns >= kLeastReuse ? kLeftWidth : 0, terms};
  }
  static Strips of_right(Index terms, Index rows, Index columns, Index panel_columns) {
    return {rows >= kLeastReuse && columns > panel_columns ? panel_columns : 0, terms};
  }

  explicit operator bool() const { return width != 0; }
  Index stride() const { return width * terms + kernels::kMaxLanes; }  // off a power of two
  Index elements(Index columns) const { return *this ? ceil_div(columns, width) * stride() : 0; }
  Index place(Index column) const { return column / width * stride() + column % width; }

 private:
  static constexpr Index kLeftWidth = kernels::kMaxLanes;
  static constexpr Index kLeastReuse = 48;
};

}  // namespace specconv::conv::in_place
