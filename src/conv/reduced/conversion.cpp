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

void Converter::sum_moments(const kernels::Table<float>& table, const Tensor& tensor,
                            double* moments) const {
  constexpr Index kBlockElements = 4096, kLineChannels = 32;
  const Index channels = tensor.layout.size[1], channel_stride = tensor.layout.stride[1];
  TensorLayout positions = tensor.layout;
  positions.size[1] = 1;
  const Loops loops(positions, positions);
  const Index length = loops.of[0].size, stride = loops.of[0].from;
  const bool is_channels_last = channel_stride == 1 && channels > 1;
  const Index width = is_channels_last ? kLineChannels : 1;
  __builtin_memset(moments, 0, 2 * channels * sizeof(double));
  team_.split(ceil_div(channels, width), [&](int, Range share) {
    float block[kBlockElements];
    const auto add = [&](Index offset, Index count, Range own) {
      void* const from = tensor.at(offset + own.begin * channel_stride);
      const kernels::Extent extent =
          is_channels_last ? kernels::Extent{count, own.size()} : kernels::Extent{1, count};
      convert_(extent, {from, tensor.layout.type, stride, is_channels_last ? 1 : stride},
               {block, SC_FLOAT32, width, 1});
      table.epilogue.add_moments({block, extent.rows, width, extent.columns, is_channels_last},
                                 moments + own.begin, moments + channels + own.begin);
    };
    for (Index run = 0; run < loops.count_from(1); ++run) {
      const Index start = loops.step(1, run).from;
      for (Index i = 0; i < length; i += kBlockElements / width) {
        for (Index part = share.begin; part < share.end; ++part) {
          add(start + i * stride, lesser(kBlockElements / width, length - i),
              part_at(part, width, channels));
        }
      }
    }
  });
}

}  // namespace specconv::conv::reduced
