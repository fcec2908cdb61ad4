#include "conv/channels.hpp"

#include <initializer_list>

#include "conv/elements.hpp"
#include "kernels/narrow.hpp"

namespace specconv::conv {
namespace {

// A band is the channels that are walked together: neighbours if channels are last, or else one.
constexpr Index kWidestBand = 128;
// A piece is what a kernel takes of a band at once. It stays in the cache.
constexpr Index kPieceElements = 8192, kWidenedElements = 4096;

bool is_channels_last(const TensorLayout& layout) {
  return layout.stride[1] == 1 && layout.size[1] > 1;
}

// Shares out the channels, so that no two workers have one cache line, and calls body(band).
template <class T, class Body>
void for_each_band(const TensorLayout& layout, const Team& team, const Body& body) {
  const Index unit = is_channels_last(layout) ? kCacheLineBytes / Index{sizeof(T)} : 1;
  const Index width = is_channels_last(layout) ? kWidestBand : 1;
  team.split(ceil_div(layout.size[1], unit), [&](int, Range share) {
    const Index end = lesser(share.end * unit, layout.size[1]);
    for (Index c = share.begin * unit; c < end; c += width) body(Range{c, lesser(c + width, end)});
  });
}

// Calls body(offset, piece) for all of a band. The piece's data is left for the body to set.
template <class T, class Body>
void for_each_piece(TensorLayout layout, Range band, const Body& body) {
  const Index most = (layout.is_narrow() ? kWidenedElements : kPieceElements) /
                     (is_channels_last(layout) ? kWidestBand : 1);
  layout.size[1] = 1;
  const Loops loops(layout, layout);
  const Index length = loops.of[0].size, stride = loops.of[0].from;
  for (Index run = 0, runs = loops.count_from(1); run < runs; ++run) {
    const Index start = band.begin * layout.stride[1] + loops.step(1, run).from;
    for (Index i = 0; i < length; i += most) {
      using Piece = kernels::ResultRows<T>;
      const Index count = lesser(most, length - i);
      body(start + i * stride, stride == 1 && band.size() == 1
                                   ? Piece{nullptr, 1, 0, count, false}
                                   : Piece{nullptr, count, stride, band.size(), true});
    }
  }
}

// Calls body(piece) for all of a band, with a narrow tensor's pieces widened to float32.
template <class T, class Body>
void read_band(const sc_machine& machine, const TensorLayout& layout, const void* tensor,
               Range band, const Body& body) {
  for_each_piece<const T>(layout, band, [&](Index offset, kernels::ResultRows<const T> piece) {
    void* const first = element_at(const_cast<void*>(tensor), offset, layout.type);
    float wide[kWidenedElements];
    if (layout.is_narrow()) {
      kernels::converter_for(machine)({piece.rows, piece.columns},
                                      {first, layout.type, piece.row_stride, 1},
                                      {wide, SC_FLOAT32, piece.columns, 1});
      piece.row_stride = piece.columns;
    }
    piece.data = typed<T>(layout.is_narrow() ? wide : first);
    body(piece);
  });
}

// Adds each channel to its own total. One channel's columns are spread over a vector of totals.
template <class T>
void add_up(const kernels::Table<T>& table, const kernels::ResultRows<const T>& piece,
            double* totals) {
  const auto [data, rows, row_stride, columns, are_channels] = piece;
  const Index lanes = table.lanes, whole = columns - columns % lanes;
  const auto add_singly = [](const T* first, Index count, Index stride, double& total) {
    double sum = 0;
    for (Index i = 0; i < count; ++i) sum += first[i * stride];
    total += sum;
  };
  if (!are_channels) {
    table.screens.add_up({data, whole / lanes, lanes}, totals);
    return add_singly(data + whole, columns - whole, 1, totals[0]);
  }
  for (Index c = 0; c < whole; c += lanes)
    table.screens.add_up({data + c, rows, row_stride}, totals + c);
  for (Index c = whole; c < columns; ++c) add_singly(data + c, rows, row_stride, totals[c]);
}

}  // namespace

template <class T>
void finish_results(const kernels::Table<T>& table, const TensorLayout& layout, T* results,
                    const kernels::Epilogue<T>& epilogue, const Team& team) {
  const auto finish = [&](const TensorLayout& part, Index start, const Team& members) {
    for_each_band<T>(part, members, [&](Range band) {
      for_each_piece<T>(part, band, [&](Index offset, kernels::ResultRows<T> piece) {
        piece.data = results + start + offset;
        table.epilogue.finish(piece, epilogue.from(band.begin, start + offset, layout.type));
      });
    });
  };
  // There may be few channels, so workers share the first other axis that is long enough.
  for (const int a : {0, 2, 3, 4}) {
    if (layout.size[a] < team.size() || is_built(SC_ISA_SCALAR)) continue;
    return team.split(layout.size[a], [&](int worker, Range share) {
      TensorLayout part = layout;
      part.size[a] = share.size();
      finish(part, share.begin * layout.stride[a], Team::alone(worker));
    });
  }
  finish(layout, 0, team);
}

template <class T>
void sum_moments(const kernels::Table<T>& table, const sc_machine& machine,
                 const TensorLayout& layout, const void* tensor, double* moments,
                 const Team& team) {
  const Index channels = layout.size[1];
  __builtin_memset(moments, 0, 2 * channels * sizeof(double));
  for_each_band<T>(layout, team, [&](Range band) {
    read_band<T>(machine, layout, tensor, band, [&](const auto& piece) {
      table.epilogue.add_moments(piece, moments + band.begin, moments + channels + band.begin);
    });
  });
}

template <class T>
void sum_channels(const kernels::Table<T>& table, const sc_machine& machine,
                  const TensorLayout& layout, const void* tensor, void* sums, sc_dtype sum_type,
                  const Team& team) {
  for_each_band<T>(layout, team, [&](Range band) {
    double totals[kWidestBand] = {};
    read_band<T>(machine, layout, tensor, band,
                 [&](const auto& piece) { add_up(table, piece, totals); });
    for (Index l = 1; band.size() == 1 && l < table.lanes; ++l) totals[0] += totals[l];
    void* const first = element_at(sums, band.begin, sum_type);
    const bool is_narrow = bytes_of(sum_type) < Index{sizeof(T)};
    T wide[kWidestBand];
    T* const rounded = is_narrow ? wide : typed<T>(first);
    for (Index c = 0; c < band.size(); ++c) rounded[c] = static_cast<T>(totals[c]);
    if (!is_narrow) return;
    kernels::converter_for(machine)({1, band.size()}, {wide, SC_FLOAT32, 0, 1},
                                    {first, sum_type, 0, 1});
  });
}

SPECCONV_INSTANTIATE(finish_results);
SPECCONV_INSTANTIATE(sum_moments);
SPECCONV_INSTANTIATE(sum_channels);

}  // namespace specconv::conv
