#include "conv/epilogue.hpp"

namespace specconv::conv {
namespace {

// Shares out the channels, and calls body(rows, their first channel, their offset).
template <class T, class Body>
void for_each_rows(const TensorLayout& layout, T* results, const Team& team, const Body& body) {
  const Index channels = layout.size[1], height = layout.size[3], width = layout.size[4];
  const Index* stride = layout.stride;
  const bool is_channels_last = stride[1] == 1 && channels > 1;
  const auto visit_plane = [&](Range own, Index plane) {
    const auto visit = [&](Index channel, Index row, kernels::ResultRows<T> rows) {
      const Index offset = plane + channel * stride[1] + row * stride[3];
      rows.data += offset;
      body(rows, channel, offset);
    };
    for (Index row = 0; is_channels_last && row < height; ++row) {
      visit(own.begin, row, {results, width, stride[4], own.size(), true});
    }
    for (Index c = own.begin; !is_channels_last && c < own.end; ++c) {
      if (stride[4] == 1) visit(c, 0, {results, height, stride[3], width, false});
      for (Index row = 0; stride[4] != 1 && row < height; ++row) {
        visit(c, row, {results, width, stride[4], 1, false});
      }
    }
  };
  // No two workers share a cache line.
  const Index unit = is_channels_last ? kCacheLineBytes / Index{sizeof(T)} : 1;
  team.split(ceil_div(channels, unit), [&](int, Range share) {
    for (Index plane = 0; plane < layout.size[0] * layout.size[2]; ++plane) {
      visit_plane({share.begin * unit, lesser(share.end * unit, layout.size[1])},
                  plane / layout.size[2] * stride[0] + plane % layout.size[2] * stride[2]);
    }
  });
}

}  // namespace

template <class T>
void finish_results(const kernels::Table<T>& table, const TensorLayout& layout, T* results,
                    const kernels::Epilogue<T>& epilogue, const Team& team) {
  for_each_rows(layout, results, team, [&](const auto& rows, Index channel, Index offset) {
    table.epilogue.finish(rows, epilogue.from(channel, offset, layout.type));
  });
}

template <class T>
void sum_moments(const kernels::Table<T>& table, const TensorLayout& layout, const T* results,
                 double* moments, const Team& team) {
  const Index channels = layout.size[1];
  __builtin_memset(moments, 0, 2 * channels * sizeof(double));
  for_each_rows(layout, results, team, [&](const auto& rows, Index channel, Index) {
    table.epilogue.add_moments(rows, moments + channel, moments + channels + channel);
  });
}

SPECCONV_INSTANTIATE(finish_results);
SPECCONV_INSTANTIATE(sum_moments);

}  // namespace specconv::conv
