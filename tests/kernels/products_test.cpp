// kernels/products.hpp.
#include <cmath>
#include <numbers>

#include "trial.hpp"

namespace specconv::kernels {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

enum class Algebra { kReal, kComplex, kPolar };

Index parts_of(Algebra algebra) { return algebra == Algebra::kReal ? 1 : 2; }

// Where a value lies. A vector has a lane_step of 1, and a scalar, which every lane shares, of 0.
template <class T>
struct Place {
  Array<T>& array;
  Index at;
  Index lane_step;
  Index part_step;

  Index of(Index lane, Index part) const { return at + lane * lane_step + part * part_step; }
};

template <class T>
class Arithmetic {
 public:
  Arithmetic(Trial<T>& t, Algebra algebra) : t_(t), algebra_(algebra), parts_(parts_of(algebra)) {}

  void randomize(const Place<T>& operand) const {
    for_each_element(operand, [&](Index at, Index part) {
      const double value = t_.signed_unit();
      const bool polar = algebra_ == Algebra::kPolar;
      operand.array.set(at, !polar ? value : part == 0 ? std::abs(value) : value / 2);
    });
  }

  // Without `accumulate`, it stays poison.
  void start_sum(const Place<T>& sum, bool accumulate) const {
    for_each_element(sum, [&](Index at, Index) {
      if (accumulate) sum.array.set(at, t_.signed_unit());
      sum.array.add_term(at, accumulate ? sum.array[at] : 0);
    });
  }

  // Expects sum += left * conjugate(right).
  void add_product(const Place<T>& sum, const Place<T>& left, const Place<T>& right) const {
    for (Index lane = 0; lane < t_.lanes; ++lane) {
      const double a = left.array[left.of(lane, 0)], c = right.array[right.of(lane, 0)];
      if (algebra_ == Algebra::kReal) {
        sum.array.add_term(sum.of(lane, 0), a * c);
        continue;
      }
      const double b = left.array[left.of(lane, 1)], d = right.array[right.of(lane, 1)];
      const bool polar = algebra_ == Algebra::kPolar;
      const double re = polar ? a * c * std::cos(kTurn * (b - d)) : a * c + b * d;
      const double im = polar ? a * c * std::sin(kTurn * (b - d)) : b * c - a * d;
      sum.array.add_term(sum.of(lane, 0), re, std::abs(re) + std::abs(im));
      sum.array.add_term(sum.of(lane, 1), im, std::abs(re) + std::abs(im));
    }
  }

 private:
  template <class Body>
  void for_each_element(const Place<T>& place, const Body& body) const {
    for (Index part = 0; part < parts_; ++part) {
      for (Index lane = 0; lane < (place.lane_step == 0 ? 1 : t_.lanes); ++lane) {
        body(place.of(lane, part), part);
      }
    }
  }

  Trial<T>& t_;
  Algebra algebra_;
  Index parts_;
};

// `count` offsets, `step` apart, in a random order.
std::vector<Index> shuffled_offsets(conv_test::Random& random, Index count, Index step) {
  std::vector<Index> offsets(count);
  for (Index i = 0; i < count; ++i) {
    offsets[i] = i * step;
    std::swap(offsets[i], offsets[random.between(0, i)]);
  }
  return offsets;
}

enum class Scalars { kNone, kLeft, kRight, kOut };

struct Shape {
  Index rows, depth, columns;
};

// The first trials are each one block of registers. Then come several ragged panels, and last a
// depth that is summed in chunks.
constexpr int kMostRows = 8, kMostColumns = 6;
constexpr int kContractionTrials = kMostRows * kMostColumns + 6;

Shape shape_of_trial(conv_test::Random& random, int number, const RegisterBlock& block) {
  if (number >= kContractionTrials - 2) return {2, random.between(513, 530), 1};
  const Index rows = 1 + number % kMostRows, columns = 1 + number / kMostRows;
  if (columns <= block.panel_columns && rows <= block.rows_for(columns)) {
    return {rows, random.between(1, 4), columns};
  }
  return {random.between(1, 2 * block.most_rows + 2), random.between(1, 2),
          random.between(1, 2 * block.panel_columns + 1)};
}

template <class T>
void check_contraction(Trial<T>& t, const Contractor<T>& kernel, Algebra algebra, Scalars scalars) {
  const Index panel = kernel.block.panel_columns;
  ASSERT_TRUE(panel <= kMostColumns && kernel.block.most_rows <= kMostRows) << "add more trials";
  ASSERT_GE(kernel.block.rows_for(panel), 1);
  const Shape shape = shape_of_trial(t, t.number, kernel.block);
  const Index rows = shape.rows, depth = shape.depth, columns = shape.columns;
  const Index width = parts_of(algebra) * t.lanes;
  const Index right_width = scalars == Scalars::kRight ? 1 : width;
  const Index out_width = scalars == Scalars::kOut ? 1 : width;
  const std::vector<Index> row_offsets = shuffled_offsets(t, rows, width);
  const std::vector<Index> depth_offsets = shuffled_offsets(t, depth, rows * width);

  Contraction<T> c{};
  c.row_offsets = row_offsets.data();
  c.depth_offsets = depth_offsets.data();
  c.right_depth_stride = panel * right_width + t.pick({0, 3});
  c.right_panel_stride = depth * c.right_depth_stride + t.pick({0, 5});
  c.out_row_stride = panel * out_width + t.pick({0, 3});
  c.out_panel_stride = rows * c.out_row_stride + t.pick({0, 5});
  c.rows = rows;
  c.depth = depth;
  c.columns = columns;
  c.accumulate = t.number >= kContractionTrials - 2 ? t.number % 2 == 0 : t.one_in(2);
  const auto in_right = [&](Index d, Index column) {
    return column / panel * c.right_panel_stride + d * c.right_depth_stride +
           column % panel * right_width;
  };
  const auto in_out = [&](Index row, Index column) {
    return column / panel * c.out_panel_stride + row * c.out_row_stride +
           column % panel * out_width;
  };
  auto& left = t.poisoned("left", rows * depth * width);
  auto& right = t.poisoned("right", in_right(depth - 1, columns - 1) + right_width);
  auto& out = t.poisoned("out", in_out(rows - 1, columns - 1) + out_width);
  c.left = left.data();
  c.right = right.data();
  c.out = out.data();

  const Arithmetic<T> arithmetic(t, algebra);
  const auto place = [&](Array<T>& array, Index at, Scalars if_scalars) {
    return Place<T>{array, at, scalars == if_scalars ? 0 : 1, t.lanes};
  };
  for (Index d = 0; d < depth; ++d) {
    for (Index row = 0; row < rows; ++row) {
      const Place<T> factor = place(left, row_offsets[row] + depth_offsets[d], Scalars::kLeft);
      arithmetic.randomize(factor);
      for (Index column = 0; column < columns; ++column) {
        const Place<T> other = place(right, in_right(d, column), Scalars::kRight);
        const Place<T> sum = place(out, in_out(row, column), Scalars::kOut);
        if (row == 0) arithmetic.randomize(other);
        if (d == 0) arithmetic.start_sum(sum, c.accumulate);
        arithmetic.add_product(sum, factor, other);
      }
    }
  }
  kernel.run(c);
}

TEST(Direct, ScalarsByVectors) {
  run_trials(kContractionTrials, []<class T>(Trial<T>& t) {
    check_contraction(t, t.kernels.direct.scalars_by_vectors, Algebra::kReal, Scalars::kLeft);
  });
}

TEST(Direct, VectorsByScalars) {
  run_trials(kContractionTrials, []<class T>(Trial<T>& t) {
    check_contraction(t, t.kernels.direct.vectors_by_scalars, Algebra::kReal, Scalars::kRight);
  });
}

TEST(Direct, VectorsByVectors) {
  run_trials(kContractionTrials, []<class T>(Trial<T>& t) {
    check_contraction(t, t.kernels.direct.vectors_by_vectors, Algebra::kReal, Scalars::kNone);
  });
}

TEST(Direct, VectorsByVectorsToScalars) {
  run_trials(kContractionTrials, []<class T>(Trial<T>& t) {
    const Contractor<T>& kernel = t.kernels.direct.vectors_by_vectors_to_scalars;
    check_contraction(t, kernel, Algebra::kReal, Scalars::kOut);
  });
}

// The three tensors of a lane product. Even trials give each lane its own weights.
template <class T>
struct LaneTensors {
  LaneTensors(Trial<T>& t, Algebra algebra)
      : shared(t.number % 2 == 1),
        lanes(t.lanes),
        width(parts_of(algebra) * lanes),
        weight_width(shared ? parts_of(algebra) : width),
        shape(random_shape(t)),
        sources(t.poisoned("sources", shape.sources * shape.spectrum_stride)),
        destinations(t.poisoned("destinations", shape.destinations * shape.spectrum_stride)),
        weights(t.poisoned("weights", shape.sources * shape.weight_source_stride)) {}

  LaneShape random_shape(Trial<T>& t) const {
    LaneShape s{};
    s.sources = t.between(1, 2);
    s.destinations = 1 + t.number / 2 % 7;
    s.frequencies = t.between(1, shared ? lanes + 2 : 3);
    s.spectrum_stride = s.frequencies * width + t.pick({0, 3});
    s.weight_stride = round_up(s.frequencies * weight_width, lanes) + t.between(0, 1) * lanes;
    s.weight_source_stride = s.destinations * s.weight_stride + t.between(0, 1) * lanes;
    return s;
  }

  const LaneProductKernels<T>& kernels(const ProductKernels<T>& part) const {
    return shared ? part.shared_weights : part.own_weights;
  }

  // Calls body(s, d, places of the source, the weight and the destination) at each frequency.
  template <class Body>
  void for_each_term(const Body& body) const {
    for (Index f = 0; f < shape.frequencies; ++f) {
      for (Index s = 0; s < shape.sources; ++s) {
        for (Index d = 0; d < shape.destinations; ++d) {
          const Index weight = first_weight(s, d) + f * weight_width;
          body(s, d, Place<T>{sources, s * shape.spectrum_stride + f * width, 1, lanes},
               shared ? Place<T>{weights, weight, 0, 1} : Place<T>{weights, weight, 1, lanes},
               Place<T>{destinations, d * shape.spectrum_stride + f * width, 1, lanes});
        }
      }
    }
  }

  Index first_weight(Index s, Index d) const {
    return s * shape.weight_source_stride + d * shape.weight_stride;
  }

  bool shared;
  Index lanes, width, weight_width;
  LaneShape shape;
  Array<T>& sources;
  Array<T>& destinations;
  Array<T>& weights;
};

class Products : public testing::TestWithParam<Algebra> {};

template <class T>
const ProductKernels<T>& part_for(const Trial<T>& t, Algebra algebra) {
  if (algebra == Algebra::kPolar) return t.kernels.polar.products;
  return algebra == Algebra::kReal ? t.kernels.real : t.kernels.complex;
}

TEST_P(Products, ScalarsByVectors) {
  const Algebra algebra = GetParam();
  run_trials(kContractionTrials, [&]<class T>(Trial<T>& t) {
    const Contractor<T>& kernel = part_for(t, algebra).scalars_by_vectors;
    check_contraction(t, kernel, algebra, Scalars::kLeft);
    const Index count = kernel.block.multiplications;
    EXPECT_TRUE(algebra == Algebra::kComplex ? count == 3 || count == 4 : count == 1);
  });
}

TEST_P(Products, MultiplyInEachLane) {
  const Algebra algebra = GetParam();
  run_trials(14, [&]<class T>(Trial<T>& t) {
    const LaneTensors<T> x(t, algebra);
    const Arithmetic<T> arithmetic(t, algebra);
    x.for_each_term([&](Index s, Index d, Place<T> source, Place<T> weight, Place<T> destination) {
      if (d == 0) arithmetic.randomize(source);
      arithmetic.randomize(weight);
      if (s == 0) arithmetic.start_sum(destination, false);
      arithmetic.add_product(destination, source, weight);
    });
    x.kernels(part_for(t, algebra))
        .multiply(x.shape, x.sources.data(), x.weights.data(), x.destinations.data());
  });
}

TEST_P(Products, CorrelateInEachLane) {
  const Algebra algebra = GetParam();
  run_trials(12, [&]<class T>(Trial<T>& t) {
    const LaneTensors<T> x(t, algebra);
    const Arithmetic<T> arithmetic(t, algebra);
    const bool accumulate = t.number / 2 % 2 == 1;
    const Index used = x.shape.frequencies * x.weight_width;
    x.for_each_term([&](Index s, Index d, Place<T> source, Place<T> gradient, Place<T> cotangent) {
      if (d == 0) arithmetic.randomize(source);
      if (s == 0) arithmetic.randomize(cotangent);
      arithmetic.start_sum(gradient, accumulate);
      arithmetic.add_product(gradient, source, cotangent);
      for (Index spare = used; spare < round_up(used, t.lanes); ++spare) {
        x.weights.set(x.first_weight(s, d) + spare, 7);
        x.weights.expect(x.first_weight(s, d) + spare, accumulate ? 7 : 0);
      }
    });
    x.kernels(part_for(t, algebra))
        .correlate(x.shape, x.sources.data(), x.destinations.data(), x.weights.data(), accumulate);
  });
}

std::string name_of(const testing::TestParamInfo<Algebra>& info) {
  return info.param == Algebra::kReal    ? "Real"
         : info.param == Algebra::kPolar ? "Polar"
                                         : "Complex";
}

INSTANTIATE_TEST_SUITE_P(Each, Products,
                         testing::Values(Algebra::kReal, Algebra::kComplex, Algebra::kPolar),
                         name_of);

TEST(Polar, FromRectangular) {
  run_trials(8, []<class T>(Trial<T>& t) {
    const Index frequencies = t.number, stride = 2 * t.lanes + t.pick({0, 3});
    auto& spectrum = t.random("spectrum", frequencies * stride);
    for (Index f = 0; f < frequencies; ++f) {
      for (Index re = f * stride, im = re + t.lanes; re < f * stride + t.lanes; ++re, ++im) {
        if (t.one_in(4)) spectrum.set(re, 0);
        if (t.one_in(4)) spectrum.set(im, 0);
        spectrum.add_term(re, std::hypot(spectrum[re], spectrum[im]));
        spectrum.expect(im, std::atan2(spectrum[im], spectrum[re]) / kTurn, 0.25);
      }
    }
    t.kernels.polar.from_rectangular({spectrum.data(), stride}, frequencies);
  });
}

// Trials go through each number of taps, at each width from one run to past two.
constexpr int kStencilWidths = kWidestStencil - kNarrowestStencil + 1;
constexpr int kStencilTrials = kStencilWidths * (kStencilRun + 2);

template <class T>
void check_stencil(Trial<T>& t, bool correlate) {
  const Index taps = kNarrowestStencil + t.number % kStencilWidths;
  Stencil<T> s{};
  s.width = kStencilRun + t.number / kStencilWidths;
  s.rows = t.between(1, 2);
  s.filter_rows = t.between(1, 2);
  s.point_stride = t.lanes + t.pick({0, 3});
  s.tap_stride = t.lanes + t.pick({0, 5});
  const Index row_stride = (s.width + taps - 1) * t.lanes;
  std::vector<Index> point_offsets, tap_offsets;
  for (Index i = 0; i < s.rows * s.width; ++i) {
    point_offsets.push_back(i / s.width * 2 * row_stride + i % s.width * t.lanes);
  }
  for (Index i = 0; i < s.filter_rows * taps; ++i) {
    tap_offsets.push_back(i / taps * row_stride + i % taps * t.lanes);
  }
  auto& source = t.random("source", point_offsets.back() + tap_offsets.back() + t.lanes);
  auto& destination = t.poisoned("destination", s.rows * s.width * s.point_stride);
  auto& weights = t.poisoned("weights", s.filter_rows * taps * s.tap_stride);
  s.source = source.data();
  s.point_offsets = point_offsets.data();
  s.tap_offsets = tap_offsets.data();
  s.destination = destination.data();
  s.weights = weights.data();

  const Arithmetic<T> arithmetic(t, Algebra::kReal);
  const bool accumulate = correlate && t.one_in(2);
  for (Index point = 0; point < std::ssize(point_offsets); ++point) {
    for (Index tap = 0; tap < std::ssize(tap_offsets); ++tap) {
      const Place<T> at_point{destination, point * s.point_stride, 1, 0};
      const Place<T> at_tap{weights, tap * s.tap_stride, 1, 0};
      const Place<T>& sum = correlate ? at_tap : at_point;
      const Place<T>& factor = correlate ? at_point : at_tap;
      if ((correlate ? tap : point) == 0) arithmetic.randomize(factor);
      if ((correlate ? point : tap) == 0) arithmetic.start_sum(sum, accumulate);
      arithmetic.add_product(sum, {source, point_offsets[point] + tap_offsets[tap], 1, 0}, factor);
    }
  }
  const StencilKernels<T>& kernels = t.kernels.stencils.of_width(taps);
  correlate ? kernels.correlate(s, accumulate) : kernels.filter(s);
}

TEST(Stencils, Filter) {
  run_trials(kStencilTrials, []<class T>(Trial<T>& t) { check_stencil(t, false); });
}

TEST(Stencils, Correlate) {
  run_trials(kStencilTrials, []<class T>(Trial<T>& t) { check_stencil(t, true); });
}

}  // namespace
}  // namespace specconv::kernels
