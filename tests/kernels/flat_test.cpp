// kernels/flat.hpp
#include "kernels/flat.hpp"

#include <cmath>
#include <complex>
#include <numbers>

#include "trial.hpp"

namespace specconv::kernels::flat {
namespace {

using Complex = std::complex<long double>;

Complex turned_back(long double turns) {
  return std::polar(1.0L, -2 * std::numbers::pi_v<long double> * std::fmod(turns, 1.0L));
}

// The real parts, then the imaginary ones.
template <class T>
struct Numbers {
  Array<T>& array;
  Index count = array.size() / 2;

  Block<T> block() const { return {array.data(), array.data() + count}; }
  Complex operator[](Index i) const { return {array[i], array[count + i]}; }
  void expect(Index i, Complex value, double magnitude) const {
    array.expect(i, static_cast<double>(value.real()), magnitude);
    array.expect(count + i, static_cast<double>(value.imag()), magnitude);
  }
};

TEST(FlatFft, PowersAreOfTheAngleTurnedBack) {
  run_trials(kEveryLength, []<class T>(Trial<T>& t) {
    const auto numerator = static_cast<double>(t.between(-1, 100'000));
    const auto denominator = static_cast<double>(t.between(20'000, 400'000));
    const Numbers<T> roots{t.poisoned("roots", 2 * t.number)};
    t.kernels.flat_fft.powers(numerator, denominator, t.number, roots.array.data());
    for (Index n = 0; n < t.number; ++n) {
      roots.expect(n,
                   turned_back(std::fmod(n * numerator, denominator) /
                               static_cast<long double>(denominator)),
                   0.5);
    }
  });
}

TEST(FlatFft, ASplitLeavesRemaindersAndAJoinUndoesIt) {
  run_trials(24, []<class T>(Trial<T>& t) {
    const int radix = std::array{2, 3, 4, 5, 7, 8}[t.number % 6];
    const bool joins = t.number / 6 % 2 != 0;
    const Index part = t.between(1, 3) * t.lanes;
    const Index count = t.between(0, part / t.lanes) * t.lanes;
    const Numbers<T> points{t.random("points", 2 * radix * part)};
    const Fft<T>& fft = t.kernels.flat_fft;
    T roots[kStepRoots];
    fft.powers(3, 20.0 * radix, kLargestRadix, roots);
    (joins ? fft.join : fft.split)[radix](points.block(), part, count, roots);
    for (Index i = 0; i < count; ++i) {
      for (int to = 0; to < radix; ++to) {
        Complex sum = 0;
        for (int from = 0; from < radix; ++from) {
          const long double turns = joins ? -to * (0.15L + from) : from * (0.15L + to);
          sum += points[from * part + i] * turned_back(turns / radix);
        }
        points.expect(to * part + i, sum, radix);
      }
    }
  });
}

TEST(FlatFft, LeavesAndTheirProductsCorrelate) {
  run_trials(4, []<class T>(Trial<T>& t) {
    const Fft<T>& fft = t.kernels.flat_fft;
    const Index size = kLeafVectors * t.lanes;
    const bool accumulates = t.number % 2 != 0;
    const Numbers<T> a{t.random("a", 2 * size)}, b{t.random("b", 2 * size)};
    const Numbers<T> sums{t.random("sums", 2 * size)};
    std::vector<T> roots(leaf_roots(t.lanes));
    fft.powers(t.number, 5.0 * kLeafVectors, kLeafVectors, roots.data());
    fft.powers(t.number, 5.0 * size, t.lanes, roots.data() + 2 * kLeafVectors);
    for (const Numbers<T>* leaf : {&a, &b, &sums}) fft.split_leaves(leaf->block(), 1, roots.data());
    fft.multiply(a.block(), b.block(), sums.block(), size, accumulates);
    fft.join_leaves(sums.block(), 1, roots.data());
    a.array.allow_anything();
    b.array.allow_anything();
    for (Index i = 0; i < size; ++i) {
      Complex sum = accumulates ? sums[i] : 0;
      for (Index j = 0; j < size; ++j) {
        const Complex wrap = i + j < size ? 1 : turned_back(-t.number / 5.0L);
        sum += a[(i + j) % size] * wrap * std::conj(b[j]);
      }
      sums.expect(i, sum * static_cast<long double>(size), size * std::sqrt(size));
    }
  });
}

// A row of any stride, with values of every kind.
template <class T>
struct OddRow {
  explicit OddRow(Trial<T>& t, Index count)
      : stride(t.template pick<Index>({1, -1, 3, -2})),
        array(t.random("row", count * std::abs(stride), -4, 4)),
        first(stride > 0 ? 0 : array.size() - 1),
        row{array.data() + first, count, stride},
        selection{t.template pick<T>({-1, 0, 1}), t.template pick<T>({3, kLargest<T>}),
                  t.pick({-1, 0, 1}), t.one_in(3), t.one_in(3)} {
    const bool is_whole = t.one_in(2);
    for (Index i = 0; i < array.size(); ++i) {
      if (is_whole || t.one_in(2)) array.set(i, std::round(array[i]));
      if (t.one_in(20))
        array.set(i, t.template pick<double>(
                         {kNan, kInfinity, -kInfinity, kWholeLimit<T>, 1 - kWholeLimit<T>}));
    }
  }

  double operator[](Index i) const { return array[first + i * stride]; }
  static bool is_whole(double value) {
    return value == std::round(value) && std::abs(value) < kWholeLimit<T>;
  }
  bool selects(double value) const {
    const double key = selection.sign == 0 ? std::abs(value) : value * selection.sign;
    const bool is_in = key > selection.above && key <= selection.up_to;
    return (is_in && (!selection.only_whole || is_whole(value))) != selection.is_inverted;
  }

  Index stride;
  Array<T>& array;
  Index first;
  Row<T> row;
  Selection<T> selection;
};

TEST(FlatRows, ASurveySeesEveryValue) {
  run_trials(3 * kEveryLength, []<class T>(Trial<T>& t) {
    const Index count = t.number % kEveryLength + 1;
    OddRow<T> values(t, 2 * count);
    values.selection.is_inverted = false;
    Survey<T> found, expected;
    t.kernels.flat_rows.survey({values.row.data, count, values.stride}, 2, count * values.stride,
                               values.selection, found);
    for (Index i = 0; i < 2 * count; ++i) {
      const auto value = static_cast<T>(values[i]);
      expected.lowest = std::fmin(expected.lowest, value);
      expected.highest = std::fmax(expected.highest, value);
      if (values.selects(value)) expected.peak = std::fmax(expected.peak, std::abs(value));
      expected.has_zero |= value == 0;
      expected.has_nan |= std::isnan(value);
      expected.has_fraction |= std::isfinite(value) && !values.is_whole(value);
    }
    const auto fields = [](const Survey<T>& s) {
      return std::tuple(s.lowest, s.highest, s.peak, s.has_zero, s.has_nan, s.has_fraction);
    };
    EXPECT_EQ(fields(found), fields(expected));
  });
}

TEST(FlatRows, MarksAreTheSelectedValues) {
  run_trials(150, []<class T>(Trial<T>& t) {
    const OddRow<T> values(t, t.number + 1);
    const Range bits{t.number * 7 % 100, t.number * 7 % 100 + values.row.count};
    std::vector<Word> mask(10, ~Word{0});
    t.kernels.flat_rows.mark(values.row, values.selection, mask.data(), bits.begin);
    const Range words{bits.begin / kWordBits, ceil_div(bits.end, kWordBits)};
    for (Index bit = 0; bit < 10 * kWordBits; ++bit) {
      const bool expected = bits.contains(bit) ? values.selects(values[bit - bits.begin])
                                               : !words.contains(bit / kWordBits);
      ASSERT_EQ((mask[bit / kWordBits] >> bit % kWordBits & 1) != 0, expected) << bit;
    }
  });
}

TEST(FlatRows, AViewReplacesTheSelectedValues) {
  run_trials(3 * kEveryLength, []<class T>(Trial<T>& t) {
    OddRow<T> values(t, t.number / 3);
    const auto form = static_cast<typename View<T>::Form>(t.number % 3);
    if (form == View<T>::kDigit) values.selection = {.only_whole = true};
    Array<T>& viewed = t.poisoned("viewed", values.row.count);
    t.kernels.flat_rows.view(values.row, {values.selection, form, 0.5, 4}, viewed.data());
    for (Index i = 0; i < values.row.count; ++i) {
      const double forms[] = {values[i] / 2, 1, std::fmod(std::trunc(values[i] / 2), 4)};
      viewed.expect(i, values.selects(values[i]) ? forms[form] : 0);
    }
  });
}

TEST(FlatRows, AFinishScalesRoundsClampsAndAdds) {
  run_trials(2 * kEveryLength, []<class T>(Trial<T>& t) {
    const Index count = t.number / 2;
    const bool rounds = t.number % 2 != 0;
    Array<T>& sums = t.random("sums", count);
    Array<T>& results = t.one_in(2) ? sums : t.poisoned("results", count);
    t.kernels.flat_rows.finish(sums.data(), count, {8, rounds, 2, -9, 7, 100}, results.data());
    for (Index i = 0; i < count; ++i) {
      const double scaled = rounds ? std::nearbyint(8 * sums[i]) : 8 * sums[i];
      results.expect(i, clamped(2 * scaled, -9.0, 7.0) + 100, 20);
    }
  });
}

}  // namespace
}  // namespace specconv::kernels::flat
