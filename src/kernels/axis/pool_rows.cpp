// Pooling with vectors along the rows of an image.
#include "kernels/axis.hpp"
#include "kernels/strided/reductions.hpp"

namespace specconv::kernels::SPECCONV_ISA {
namespace {

using namespace strided;

// A block of rows goes through two buffers, where each row has its padding. Windows are taken at
// every place, and the last copy picks those that the stride asks for.
template <class S, Reduction kKind, class T = Computed<S>>
class RowPooler {
 public:
  explicit RowPooler(const PoolRowsJob& job)
      : job_(job),
        channels_(job.channels),
        results_(((job.extent.columns - 1) * job.stride + 1) * channels_),
        pitch_(results_ + (job.taps - 1) * job.dilation * channels_),
        terms_(static_cast<T*>(job.buffers)),
        totals_(terms_ + job.buffer_elements),
        factors_(totals_ + job.buffer_elements) {}

  void run() const {
    if (kKind == Reduction::kSum) find_factors();
    const Index most_rows = job_.buffer_elements / pitch_;
    for (Index row = 0; row < job_.extent.rows; row += most_rows) {
      const Index rows = lesser(most_rows, job_.extent.rows - row);
      join_rows(rows, job_.from.of<const S>().from(row, 0));
      join_along_rows(rows, job_.to.of<S>().from(row, 0));
    }
  }

 private:
  struct Taps {
    Index count, stride;
  };
  static constexpr Taps kOne{1, 0};

  // For each vector of `count` elements, calls finish(its offset, access, the join of its taps).
  template <class From, class Finish>
  SPECCONV_INLINE static void slide(const From* from, Index count, Taps outer, Taps inner,
                                    const Finish& finish) {
    for_runs<T>(count, [&](Index i, auto vectors, auto access) SPECCONV_INLINE_LAMBDA {
      constexpr int kVectors = decltype(vectors)::value;
      Vec<T> totals[kVectors];
      SPECCONV_UNROLL
      for (Vec<T>& total : totals) total = splat(kNeutral<kKind, T>);
      for (Index j = 0; j < outer.count; ++j) {
        for (Index k = 0; k < inner.count; ++k) {
          const From* const first = from + i + j * outer.stride + k * inner.stride;
          for_each_vector<T, kVectors>([&](int v, Index lane) SPECCONV_INLINE_LAMBDA {
            totals[v] = joined<kKind>(access.get(first + lane), totals[v]);
          });
        }
      }
      for_each_vector<T, kVectors>(
          [&](int v, Index lane) SPECCONV_INLINE_LAMBDA { finish(i + lane, access, totals[v]); });
    });
  }

  static auto storing_at(T* to) {
    return [to](Index i, auto access, Vec<T> x) SPECCONV_INLINE_LAMBDA { access.put(to + i, x); };
  }

  static void fill(T* to, Index count, T value) {
    for_vectors<T>({0, count}, [&](Index i, auto access) { access.put(to + i, splat(value)); });
  }

  void find_factors() const {
    const Range counted = job_.counted;
    fill(factors_, results_, static_cast<T>(job_.factor / static_cast<double>(job_.taps)));
    // False if the window is whole.
    const auto mend = [&](Index position) {
      const Index start = position * job_.stride;
      const auto taps_before = [&](Index edge) {
        return clamped<Index>(ceil_div(edge - start, job_.dilation), 0, job_.taps);
      };
      const Index taps = taps_before(counted.end) - taps_before(counted.begin);
      fill(factors_ + start * channels_, channels_,
           static_cast<T>(job_.factor / static_cast<double>(greater<Index>(taps, 1))));
      return taps < job_.taps;
    };
    Index first = 0, end = job_.extent.columns;
    while (first < end && mend(first)) ++first;
    while (first < end && mend(end - 1)) --end;
  }

  void join_rows(Index rows, Matrix<const S> from) const {
    const Index inside = job_.inside.size();
    if (inside * channels_ < pitch_) fill(terms_, rows * pitch_, kNeutral<kKind, T>);
    const bool is_dense = from.column_stride == channels_;
    const Index runs = is_dense ? 1 : inside, run = is_dense ? inside * channels_ : channels_;
    const Taps outer{job_.row_taps[1], job_.row_tap_strides[1]};
    const Taps inner{job_.row_taps[0], job_.row_tap_strides[0]};
    T* const first = terms_ + job_.inside.begin * channels_;
    for (Index row = 0; row < rows; ++row) {
      for (Index i = 0; i < runs; ++i)
        slide(from.at(row, i), run, outer, inner, storing_at(first + row * pitch_ + i * run));
    }
  }

  // Joining each term with its neighbour halves a window's taps. An odd one goes to the totals.
  // That takes the block as one row, and nothing reads what it makes of the seams.
  Taps shorten_window(Index rows, bool& has_totals) const {
    constexpr Index kFewTaps = 8;
    Taps taps{job_.taps, job_.dilation * channels_};
    const Index results = (rows - 1) * pitch_ + results_;
    for (Index terms = rows * pitch_; taps.count > kFewTaps; taps.count /= 2, taps.stride *= 2) {
      if (taps.count % 2 != 0) {
        slide(
            terms_ + (taps.count - 1) * taps.stride, results, kOne, kOne,
            [has_totals, totals = totals_](Index i, auto access, Vec<T> x) SPECCONV_INLINE_LAMBDA {
              access.put(totals + i, has_totals ? joined<kKind>(x, access.get(totals + i)) : x);
            });
        has_totals = true;
      }
      slide(terms_, terms -= taps.stride, kOne, {2, taps.stride}, storing_at(terms_));
    }
    return taps;
  }

  void join_along_rows(Index rows, Matrix<S> to) const {
    bool has_totals = false;
    const Taps taps = shorten_window(rows, has_totals);
    const Index step = job_.stride * channels_, pitch = pitch_, results = results_;
    const bool picks = job_.stride > 1 || to.column_stride != channels_;
    for (Index row = 0; row < rows; ++row) {
      slide(terms_ + row * pitch, results, kOne, taps,
            [has_totals, picks, factors = factors_, totals = totals_ + row * pitch,
             target = to.at(row)](Index i, auto access, Vec<T> x) SPECCONV_INLINE_LAMBDA {
              if (has_totals) x = joined<kKind>(x, access.get(totals + i));
              if (kKind == Reduction::kSum) x *= access.get(factors + i);
              picks ? access.put(totals + i, x) : access.put(target + i, x);
            });
    }
    if (!picks) return;
    if (channels_ == 1) return copy<T, S>({rows, job_.extent.columns}, {totals_, pitch, step}, to);
    for (Index row = 0; row < rows; ++row) {
      copy<T, S>({job_.extent.columns, channels_}, {totals_ + row * pitch, step, 1},
                 {to.at(row), to.column_stride, 1});
    }
  }

  const PoolRowsJob& job_;
  Index channels_, results_, pitch_;  // a row's elements before the last copy, and with all taps
  T *terms_, *totals_, *factors_;
};

template <class S>
void run(const PoolRowsJob& job) {
  if (job.takes_maximum) return RowPooler<S, Reduction::kMax>(job).run();
  RowPooler<S, Reduction::kSum>(job).run();
}

}  // namespace

void perform_job(const PoolRowsJob& job) {
  if (job.from.type == kBfloat16) return run<Bfloat16>(job);
  job.from.type == SC_ELEMENT_FLOAT64 ? run<double>(job) : run<float>(job);
}

}  // namespace specconv::kernels::SPECCONV_ISA
