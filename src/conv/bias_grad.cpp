#include "conv/bias_grad.hpp"

namespace specconv::conv {
namespace {

// The axes to sum over, as rows that are as long and as dense as the layout allows.
class Rows {
 public:
  explicit Rows(const TensorLayout& layout) {
    for (int a = 0; a < kTensorAxes; ++a) {
      if (a != 1 && layout.size[a] != 1) insert({layout.size[a], layout.stride[a]});
    }
    for (int a = 1; a < count_ && axis_[a].stride == length() * stride(); ++a) {
      axis_[0].size *= axis_[a].size;
      axis_[a].size = 1;
    }
  }

  Index length() const { return axis_[0].size; }
  Index stride() const { return axis_[0].stride; }

  template <class Body>
  void for_each(const Body& body) const {
    for (Index i = 0; i < axis_[3].size; ++i) {
      for (Index j = 0; j < axis_[2].size; ++j) {
        for (Index k = 0; k < axis_[1].size; ++k) {
          body(i * axis_[3].stride + j * axis_[2].stride + k * axis_[1].stride);
        }
      }
    }
  }

 private:
  struct Run {
    Index size = 1;
    Index stride = 0;
  };

  void insert(Run run) {
    int at = count_++;
    for (; at > 0 && axis_[at - 1].stride > run.stride; --at) axis_[at] = axis_[at - 1];
    axis_[at] = run;
  }

  Run axis_[kTensorAxes - 1];
  int count_ = 0;
};

template <class T>
T sum_one_channel(const kernels::Table<T>& table, const Rows& rows, const T* channel) {
  double totals[kernels::kMaxLanes] = {};
  const Index vectors = rows.stride() == 1 ? rows.length() / table.lanes : 0;
  rows.for_each([&](Index row) {
    table.screens.add_up({channel + row, vectors, table.lanes}, totals);
    double rest = 0;
    for (Index i = vectors * table.lanes; i < rows.length(); ++i) {
      rest += channel[row + i * rows.stride()];
    }
    totals[0] += rest;
  });
  for (int l = 1; l < table.lanes; ++l) totals[0] += totals[l];
  return static_cast<T>(totals[0]);
}

// Channels last: a few vectors at a time, over pieces of a row that stay in the cache.
constexpr Index kVectorsAtOnce = 8;

template <class T>
void sum_adjacent_channels(const kernels::Table<T>& table, const Rows& rows, const T* first,
                           Index vectors, T* sums) {
  constexpr Index kPiece = 64;
  double totals[kVectorsAtOnce * kernels::kMaxLanes] = {};
  rows.for_each([&](Index row) {
    for (Index i = 0; i < rows.length(); i += kPiece) {
      for (Index c = 0; c < vectors * table.lanes; c += table.lanes) {
        table.screens.add_up(
            {first + row + i * rows.stride() + c, lesser(kPiece, rows.length() - i), rows.stride()},
            totals + c);
      }
    }
  });
  for (Index c = 0; c < vectors * table.lanes; ++c) sums[c] = static_cast<T>(totals[c]);
}

}  // namespace

template <class T>
void sum_channels(const kernels::Table<T>& table, const TensorLayout& layout, const T* tensor,
                  T* sums, const Team& team) {
  const Rows rows(layout);
  const Index lanes = table.lanes;
  const Index vectors = layout.stride[1] == 1 ? layout.size[1] / lanes : 0;
  team.split(vectors, [&](int, Range share) {
    for (Index v = share.begin; v < share.end; v += kVectorsAtOnce) {
      sum_adjacent_channels(table, rows, tensor + v * lanes, lesser(kVectorsAtOnce, share.end - v),
                            sums + v * lanes);
    }
  });
  team.split(layout.size[1] - vectors * lanes, [&](int, Range share) {
    for (Index c = vectors * lanes + share.begin; c < vectors * lanes + share.end; ++c) {
      sums[c] = sum_one_channel(table, rows, tensor + c * layout.stride[1]);
    }
  });
}

SPECCONV_INSTANTIATE(sum_channels);

}  // namespace specconv::conv
