// Softmax, normalisation and reductions of lines. Each is written once, for both ways in which a
// group of lines can fill vectors.
#include "kernels/axis.hpp"
#include "kernels/strided/reductions.hpp"

namespace specconv::kernels::SPECCONV_ISA {
namespace {

using namespace strided;

// Below, a matrix has a line in each row. A group's rows are few enough to stay in the cache.
template <class T>
constexpr Index kMostLines = kIsScalar ? 1 : 1024 / sizeof(T);

// A number for each line of a group.
template <class T>
struct PerLine {
  alignas(Vec<T>) T of[kMostLines<T>];

  // Calls body(a vector of these numbers, the other's for the same lines), and keeps its result.
  template <class Body>
  SPECCONV_INLINE void update(Index lines, const PerLine& other, const Body& body) {
    for (Index i = 0; i < lines; i += kWidth<T>)
      store(of + i, body(load(of + i), load(other.of + i)));
  }
  template <class Body>
  SPECCONV_INLINE void update(Index lines, const Body& body) {
    update(lines, *this, [&](Vec<T> own, Vec<T>) { return body(own); });
  }
};

// One vector of a group. Its lanes run along a line, or else across lines.
template <class T, bool kIsAlong, bool kIsDense>
struct Spot {
  Index row, column, count;

  SPECCONV_INLINE static Index stride_of(Matrix<const T> matrix) {
    return kIsAlong ? matrix.column_stride : matrix.row_stride;
  }
  SPECCONV_INLINE Vec<T> get(Matrix<const T> matrix) const {
    return Lanes<T, kIsDense>{count}.get(matrix.at(row, column), stride_of(matrix));
  }
  SPECCONV_INLINE void put(Matrix<T> matrix, Vec<T> vector) const {
    Lanes<T, kIsDense>{count}.put(matrix.at(row, column), stride_of(matrix), vector);
  }
  // The same vector of the next group, whose first pass would otherwise only wait for memory.
  SPECCONV_INLINE void prefetch(Matrix<const T> matrix, Extent group) const {
    if constexpr (kIsDense) __builtin_prefetch(matrix.at(row + group.rows, column));
  }
  // For an operand that may repeat, or lie otherwise than the lines do.
  SPECCONV_INLINE Vec<T> get_any(Matrix<const T> matrix) const {
    const T* const first = matrix.at(row, column);
    if (stride_of(matrix) == 1) return Lanes<T, true>{count}.get(first, 1);
    if (stride_of(matrix) == 0) return splat(*first);
    return Lanes<T, false>{count}.get(first, stride_of(matrix));
  }
  SPECCONV_INLINE Vec<T> get(const PerLine<T>& numbers) const {
    return kIsAlong ? splat(numbers.of[row]) : load(numbers.of + row);
  }
};

// In both walks, `each` calls body(spot) for every vector, and `join` joins term(spot) over each
// line. It does so in two levels, which keeps a long sum accurate and lets short chains overlap.
template <class T, bool kIsDense>
struct Along {
  Extent extent;  // of at most a vector's worth of lines

  template <class Body>
  SPECCONV_INLINE void for_spots(Index row, Range columns, const Body& body) const {
    for_lanes<T, kIsDense>(columns, [&](Index column, auto lanes) SPECCONV_INLINE_LAMBDA {
      body(Spot<T, true, kIsDense>{row, column, lanes.count});
    });
  }

  // Short lines would not pay for a loop of their own, so the inner one goes from line to line.
  SPECCONV_INLINE bool has_short_lines() const {
    return kIsDense && extent.columns <= kShortSum / 2 * kWidth<T>;
  }

  template <class Body>
  SPECCONV_INLINE void each_by_column(const Body& body) const {
    for_lanes<T, kIsDense>({0, extent.columns},
                           [&](Index column, auto lanes) SPECCONV_INLINE_LAMBDA {
                             for (Index row = 0; row < extent.rows; ++row)
                               body(Spot<T, true, kIsDense>{row, column, lanes.count});
                           });
  }

  template <class Body>
  SPECCONV_INLINE void each(const Body& body) const {
    if (has_short_lines()) return each_by_column(body);
    for (Index row = 0; row < extent.rows; ++row) for_spots(row, {0, extent.columns}, body);
  }

  template <Reduction kKind, class Term>
  SPECCONV_INLINE void join(PerLine<T>& results, const Term& term) const {
    constexpr Index kPart = kShortSum * kWidth<T>;
    constexpr T kNothing = kNeutral<kKind, T>;
    Vec<T> totals[kWidth<T>];
    for (Vec<T>& total : totals) total = splat(kNothing);
    const auto add = [&](Vec<T>& total, auto spot) SPECCONV_INLINE_LAMBDA {
      total = joined<kKind>(Lanes<T, true>{spot.count}.keep(term(spot), kNothing), total);
    };
    if (has_short_lines())
      each_by_column([&](auto spot) SPECCONV_INLINE_LAMBDA { add(totals[spot.row], spot); });
    for (Index row = 0; row < extent.rows && !has_short_lines(); ++row) {
      for (Index first = 0; first < extent.columns; first += kPart) {
        Vec<T> part = splat(kNothing);
        for_spots(row, {first, lesser(first + kPart, extent.columns)},
                  [&](auto spot) SPECCONV_INLINE_LAMBDA { add(part, spot); });
        totals[row] = joined<kKind>(part, totals[row]);
      }
    }
    store(results.of, join_each<kKind, T>(totals));
  }
};

template <class T>
struct Across {
  using Place = Spot<T, false, true>;
  Extent extent;

  template <class Body>
  SPECCONV_INLINE void each(const Body& body) const {
    for (Index column = 0; column < extent.columns; ++column) {
      for_lanes<T, true>({0, extent.rows}, [&](Index row, auto lanes) SPECCONV_INLINE_LAMBDA {
        body(Place{row, column, lanes.count});
      });
    }
  }

  template <Reduction kKind, class Term>
  SPECCONV_INLINE void join(PerLine<T>& results, const Term& term) const {
    for (Index first = 0; first < extent.columns; first += kShortSum) {
      const Index end = lesser(first + kShortSum, extent.columns);
      for_lanes<T, true>({0, extent.rows}, [&](Index row, auto lanes) SPECCONV_INLINE_LAMBDA {
        Vec<T> part = splat(kNeutral<kKind, T>);
        for (Index column = first; column < end; ++column)
          part = joined<kKind>(term(Place{row, column, lanes.count}), part);
        store(results.of + row, first == 0 ? part : joined<kKind>(part, load(results.of + row)));
      });
    }
  }
};

template <class T, class Walk>
void softmax(const Walk walk, const MapOperands<T> all) {
  PerLine<T> peaks, sums;
  walk.template join<Reduction::kMax>(
      peaks, [&](auto at) SPECCONV_INLINE_LAMBDA { return at.get(all.a); });
  walk.template join<Reduction::kSum>(sums, [&](auto at) SPECCONV_INLINE_LAMBDA {
    const Vec<T> power = exp(at.get(all.a) - at.get(peaks));
    at.put(all.out, power);
    return power;
  });
  sums.update(walk.extent.rows, [](Vec<T> sum) { return 1 / sum; });
  walk.each([&](auto at)
                SPECCONV_INLINE_LAMBDA { at.put(all.out, at.get(all.out) * at.get(sums)); });
}

// The largest term is 1, and would round away a small rest. So the ones are counted apart.
template <class T, class Walk>
void log_softmax(const Walk walk, const MapOperands<T> all) {
  PerLine<T> peaks, ones, rests;
  walk.template join<Reduction::kMax>(
      peaks, [&](auto at) SPECCONV_INLINE_LAMBDA { return at.get(all.a); });
  const auto lowered = [&](auto at)
                           SPECCONV_INLINE_LAMBDA { return at.get(all.a) - at.get(peaks); };
  walk.template join<Reduction::kSum>(ones, [&](auto at) SPECCONV_INLINE_LAMBDA {
    return choose(lowered(at) == 0, splat(T(1)), Vec<T>{});
  });
  walk.template join<Reduction::kSum>(rests, [&](auto at) SPECCONV_INLINE_LAMBDA {
    return choose(lowered(at) == 0, Vec<T>{}, exp(lowered(at)));
  });
  rests.update(walk.extent.rows, ones,
               [](Vec<T> rest, Vec<T> count) { return log_of_one_plus(rest + (count - 1)); });
  walk.each([&](auto at) SPECCONV_INLINE_LAMBDA { at.put(all.out, lowered(at) - at.get(rests)); });
}

// Brings lines to mean 0 and variance 1. The mean is taken about a line's first element. Otherwise
// its rounding could outweigh the spread of a line that is nearly flat.
template <class T>
struct Standardizer {
  Matrix<const T> lines;
  PerLine<T> firsts, means, factors;

  template <class Walk>
  SPECCONV_INLINE Standardizer(const Walk walk, const Matrix<const T> given, T epsilon)
      : lines(given) {
    const auto length = static_cast<T>(walk.extent.columns);
    for_lanes<T, true>({0, walk.extent.rows}, [&](Index row, auto lanes) SPECCONV_INLINE_LAMBDA {
      store(firsts.of + row, Spot<T, false, true>{row, 0, lanes.count}.get_any(lines));
    });
    walk.template join<Reduction::kSum>(
        means, [&](auto at) SPECCONV_INLINE_LAMBDA { return shifted(at); });
    means.update(walk.extent.rows, [&](Vec<T> sum) { return sum / length; });
    walk.template join<Reduction::kSum>(
        factors, [&](auto at) SPECCONV_INLINE_LAMBDA { return centred(at) * centred(at); });
    factors.update(walk.extent.rows,
                   [&](Vec<T> sum) { return 1 / square_root<T>(sum / length + epsilon); });
  }

  SPECCONV_INLINE Vec<T> shifted(auto at) const { return at.get(lines) - at.get(firsts); }
  SPECCONV_INLINE Vec<T> centred(auto at) const { return shifted(at) - at.get(means); }
  SPECCONV_INLINE Vec<T> operator()(auto at) const { return centred(at) * at.get(factors); }
};

template <class T, class Walk>
void normalize(const Walk walk, const MapOperands<T> all, T epsilon) {
  const Standardizer<T> standard(walk, all.a, epsilon);
  walk.each([&](auto at) SPECCONV_INLINE_LAMBDA {
    at.prefetch(all.a, walk.extent);
    at.prefetch(all.out, walk.extent);
    at.put(all.out, standard(at) * at.get_any(all.b) + at.get_any(all.c));
  });
}

// With s the standardised line and h its gradient, the line's own is (h - mean(h) - s * mean(h *
// s)) times its factor.
template <class T, bool kIsDense>
void differentiate_normalization(const NormalizationGradientJob& job, const Along<T, kIsDense> walk,
                                 const MapOperands<T> all) {
  const Standardizer<T> standard(walk, all.a, static_cast<T>(job.lines.epsilon));
  const Index length = walk.extent.columns;
  const auto scaled = [&](auto at) SPECCONV_INLINE_LAMBDA { return at.get(all.c) * at.get(all.b); };
  PerLine<T> offsets, slopes;
  walk.template join<Reduction::kSum>(offsets, scaled);
  walk.template join<Reduction::kSum>(
      slopes, [&](auto at) SPECCONV_INLINE_LAMBDA { return scaled(at) * standard(at); });
  for (PerLine<T>* sums : {&offsets, &slopes})
    sums->update(walk.extent.rows, [&](Vec<T> sum) { return sum / static_cast<T>(length); });
  for_lanes<T, kIsDense>({0, length}, [&](Index column, auto lanes) SPECCONV_INLINE_LAMBDA {
    Vec<T> b_sums{}, c_sums{};
    for (Index row = 0; row < walk.extent.rows; ++row) {
      const Spot<T, true, kIsDense> at{row, column, lanes.count};
      const Vec<T> gradient = at.get(all.c), own = standard(at);
      at.prefetch(all.a, walk.extent);
      at.prefetch(all.c, walk.extent);
      b_sums += gradient * own;
      c_sums += gradient;
      at.put(all.out,
             (scaled(at) - at.get(offsets) - own * at.get(slopes)) * at.get(standard.factors));
    }
    add_widened<T>(job.b_totals + column, lanes.keep(b_sums, 0));
    add_widened<T>(job.c_totals + column, lanes.keep(c_sums, 0));
  });
}

template <Reduction kKind, class T, class Walk>
void reduce_lines(const Walk walk, const MapOperands<T> all, T divisor) {
  PerLine<T> totals;
  walk.template join<kKind>(totals, [&](auto at) SPECCONV_INLINE_LAMBDA {
    return term_for<kKind>(at.get(all.a),
                           kKind == Reduction::kSquares ? at.get_any(all.b) : Vec<T>{});
  });
  if (divisor != 1) totals.update(walk.extent.rows, [&](Vec<T> total) { return total / divisor; });
  for_lanes<T, true>({0, walk.extent.rows}, [&](Index row, auto lanes) SPECCONV_INLINE_LAMBDA {
    if (all.out.row_stride == 1) return lanes.put(all.out.at(row), 1, load(totals.of + row));
    Lanes<T, false>{lanes.count}.put(all.out.at(row), all.out.row_stride, load(totals.of + row));
  });
}

template <class T, class Walk>
void run_group(const LineJob& job, Walk walk, const MapOperands<T>& all) {
  switch (job.kind) {
    case LineJob::Kind::kSoftmax:
      return softmax(walk, all);
    case LineJob::Kind::kLogSoftmax:
      return log_softmax(walk, all);
    case LineJob::Kind::kNormalize:
      return normalize(walk, all, static_cast<T>(job.epsilon));
    case LineJob::Kind::kReduce:
      if constexpr (!kIsScalar) {
        with_reduction(job.reduction, [&](auto kind) {
          reduce_lines<kind()>(walk, all, static_cast<T>(1 / job.factor));
        });
      }
  }
}

// Short lines would leave most lanes empty, so they are first laid side by side.
template <class T>
[[gnu::noinline]] void run_transposed(const LineJob& job, Extent extent, MapOperands<T> all) {
  alignas(kCacheLineBytes) T stage[kShortRow<T>][kMostLines<T>];
  const Matrix<T> staged{&stage[0][0], 1, kMostLines<T>}, out = all.out;
  const bool reduces = job.kind == LineJob::Kind::kReduce;
  copy<T>(extent, all.a, staged);
  run_group<T>(job, Across<T>{extent}, {staged, all.b, all.c, reduces ? out : staged});
  if (!reduces) copy<T>(extent, staged, out);
}

// As many lines as fill a third of the L1 cache, up to a vector's worth.
template <class T>
Index lines_in_cache(Index length) {
  constexpr Index kCachedElements = 16384 / sizeof(T);
  return clamped<Index>(kCachedElements / length, 1, kWidth<T>);
}

// Calls body(extent, operands) for each group of lines.
template <class T, class Body>
SPECCONV_INLINE void for_groups(const LineJob& job, Index group, const Body& body) {
  for (Index row = 0; row < job.extent.rows; ++row) {
    for (Index first = 0; first < job.extent.columns; first += group) {
      const auto lines_of = [&](const Lines& lines) -> Matrix<T> {
        const Matrix<T> starts = lines.starts.of<T>().from(row, first);
        return {starts.data, starts.column_stride, lines.step};
      };
      body(Extent{lesser(group, job.extent.columns - first), job.length},
           MapOperands<T>{lines_of(job.a), lines_of(job.b), lines_of(job.c), lines_of(job.out)});
    }
  }
}

template <class T>
void run(const LineJob& job) {
  const bool reduces = job.kind == LineJob::Kind::kReduce;
  const bool is_short = job.length <= kShortRow<T>;
  const bool lie_side_by_side =
      job.a.starts.column_stride == 1 && (reduces || job.out.starts.column_stride == 1);
  const Index group = lie_side_by_side || is_short ? kMostLines<T> : lines_in_cache<T>(job.length);
  for_groups<T>(job, group, [&](Extent extent, const MapOperands<T>& all) SPECCONV_INLINE_LAMBDA {
    if constexpr (kIsScalar) {
      run_group(job, Along<T, false>{extent}, all);
    } else if (lie_side_by_side) {
      run_group(job, Across<T>{extent}, all);
    } else if (is_short) {
      run_transposed(job, extent, all);
    } else if (job.a.step == 1 && (reduces || job.out.step == 1)) {
      run_group(job, Along<T, true>{extent}, all);
    } else {
      run_group(job, Along<T, false>{extent}, all);
    }
  });
}

template <class T>
void run(const NormalizationGradientJob& job) {
  const LineJob& lines = job.lines;
  const bool is_dense =
      lines.a.step == 1 && lines.b.step == 1 && lines.c.step == 1 && lines.out.step == 1;
  for_groups<T>(lines, lines_in_cache<T>(lines.length),
                [&](Extent extent, const MapOperands<T>& all) {
                  if (is_dense)
                    return differentiate_normalization(job, Along<T, true>{extent}, all);
                  differentiate_normalization(job, Along<T, false>{extent}, all);
                });
}

}  // namespace

void perform_job(const LineJob& job) {
  job.a.starts.type == SC_ELEMENT_FLOAT64 ? run<double>(job) : run<float>(job);
}

void perform_job(const NormalizationGradientJob& job) {
  job.lines.a.starts.type == SC_ELEMENT_FLOAT64 ? run<double>(job) : run<float>(job);
}

}  // namespace specconv::kernels::SPECCONV_ISA
