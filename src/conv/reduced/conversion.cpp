#include "conv/reduced/conversion.hpp"

#include <utility>

namespace specconv::conv::reduced {
namespace {

void* moved(const Typed& tensor, Index elements) {
  return static_cast<std::byte*>(tensor.data) + elements * bytes_of(tensor.type);
}

// The axes of two tensors, in the second's order in memory, and joined where both allow.
struct Loops {
  struct Loop {
    Index size = 1, from = 0, to = 0;
  };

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

}  // namespace

Typed Typed::samples(Range range) const {
  Typed part = at(data != nullptr ? moved(*this, range.begin * layout.stride[0]) : nullptr);
  part.layout.size[0] = range.size();
  return part;
}

void Converter::copy(const Typed& from, const Typed& to) const {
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
               {moved(from, outer.from + r.begin * down.from + c.begin * across.from), from.type,
                down.from, across.from},
               {moved(to, outer.to + r.begin * down.to + c.begin * across.to), to.type, down.to,
                across.to});
    }
  });
}

void Converter::clear(const Typed& tensor) const {
  float zero = 0;
  copy({SC_FLOAT32, {}, &zero}, tensor);
}

void Converter::sum_moments(const kernels::Table<Float32>& table, const Typed& tensor,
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
      void* const from = moved(tensor, offset + own.begin * channel_stride);
      const kernels::Extent extent =
          is_channels_last ? kernels::Extent{count, own.size()} : kernels::Extent{1, count};
      convert_(extent, {from, tensor.type, stride, is_channels_last ? 1 : stride},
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
