#include "conv/reduced/conversion.hpp"

#include <utility>

#include "conv/elements.hpp"

namespace specconv::conv::reduced {

Tensor Tensor::samples(Range range) const {
  Tensor part(layout, data != nullptr ? at(range.begin * layout.stride[0]) : nullptr);
  part.layout.size[0] = range.size();
  return part;
}

void Converter::copy(const Tensor& from, const Tensor& to) const {
  constexpr Index kTaskElements = 16384;
  Loops loops(from.layout, to.layout);
  for (int a = kTensorAxes - 1; a > 1 && loops.of[0].from != 1; --a) {
    if (loops.of[a].from == 1) std::swap(loops.of[a], loops.of[a - 1]);  // for a transpose
  }
  const Loops::Loop across = loops.of[0], down = loops.of[1];
  if (loops.count_from(0) == 0) return;
  const Index columns = lesser(across.size, kTaskElements);
  const Index rows = round_up<Index>(kTaskElements / columns, 2 * kernels::kMaxLanes);
  const Index column_parts = ceil_div(across.size, columns), row_parts = ceil_div(down.size, rows);
  team_.split(loops.count_from(2) * row_parts * column_parts, [&](int, Range tasks) {
    for (Index task = tasks.begin; task < tasks.end; ++task) {
      const Range c = part_at(task % column_parts, columns, across.size);
      const Range r = part_at(task / column_parts % row_parts, rows, down.size);
      const Loops::Loop outer = loops.step(2, task / column_parts / row_parts);
      convert_({r.size(), c.size()},
               {from.at(outer.from + r.begin * down.from + c.begin * across.from), from.layout.type,
                down.from, across.from},
               {to.at(outer.to + r.begin * down.to + c.begin * across.to), to.layout.type, down.to,
                across.to});
    }
  });
}

void Converter::clear(const Tensor& tensor) const {
  float zero = 0;
  copy({{}, &zero}, tensor);
}

}  // namespace specconv::conv::reduced
