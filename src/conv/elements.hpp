// Walks over whole tensors: as the fewest loops, or an element at a time where speed is no matter.
#pragma once

#include "conv/problem.hpp"

namespace specconv::conv {

// The axes of two tensors, in the second's order in memory, and joined where both allow.
struct Loops {
  struct Loop {
    Index size = 1, from = 0, to = 0;
  };

  Loops() = default;
  Loops(const TensorLayout& from, const TensorLayout& to) {
    Loop sorted[kTensorAxes];
    int axes = 0;
    for (int a = 0; a < kTensorAxes; ++a) {
      if (to.size[a] == 1) continue;
      const auto distance = [](Index stride) { return greater(stride, -stride); };
      int place = axes++;
      for (; place > 0 && distance(sorted[place - 1].to) > distance(to.stride[a]); --place)
        sorted[place] = sorted[place - 1];
      sorted[place] = {to.size[a], from.stride[a], to.stride[a]};
    }
    for (int a = 0, count = 0; a < axes; ++a) {
      Loop& last = of[greater(count - 1, 0)];
      if (count > 0 && sorted[a].from == last.from * last.size &&
          sorted[a].to == last.to * last.size) {
        last.size *= sorted[a].size;
      } else {
        of[count++] = sorted[a];
      }
    }
  }

  Index count_from(int first) const {
    Index count = 1;
    for (int a = first; a < kTensorAxes; ++a) count *= of[a].size;
    return count;
  }

  // The offsets at one step of the loops from `first` on.
  Loop step(int first, Index number) const {
    Loop offsets;
    for (int a = first; number > 0; number /= of[a++].size) {
      offsets.from += number % of[a].size * of[a].from;
      offsets.to += number % of[a].size * of[a].to;
    }
    return offsets;
  }

  Loop of[kTensorAxes];
};

using Position = Index[kTensorAxes];

// Calls body(position, offset) for each element whose first index is in `leading`.
template <class Body>
void for_each_element(const TensorLayout& tensor, Range leading, const Body& body) {
  const bool channels_last = tensor.stride[1] == 1 && tensor.size[1] > 1;
  const int order[2][4] = {{1, 2, 3, 4}, {2, 3, 4, 1}};
  const auto [a, b, c, d] = order[channels_last ? 1 : 0];
  const Index* size = tensor.size;
  const Index* stride = tensor.stride;
  Position at;
  for (at[0] = leading.begin; at[0] < leading.end; ++at[0]) {
    for (at[a] = 0; at[a] < size[a]; ++at[a]) {
      for (at[b] = 0; at[b] < size[b]; ++at[b]) {
        for (at[c] = 0; at[c] < size[c]; ++at[c]) {
          Index offset =
              at[0] * stride[0] + at[a] * stride[a] + at[b] * stride[b] + at[c] * stride[c];
          for (Index i = 0; i < size[d]; ++i, offset += stride[d]) {
            at[d] = i;
            body(at, offset);
          }
        }
      }
    }
  }
}

}  // namespace specconv::conv
