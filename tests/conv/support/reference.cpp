#include "support/reference.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <sstream>

namespace conv_test {
namespace {

// The elements that one product ties together, as indices into the three tensors.
struct Term {
  std::int64_t input = 0;
  std::int64_t weight = 0;
  std::int64_t output = 0;
};

// Extends the indices in `outer` along one axis after another.
template <class Visit>
void for_each_position(const ConvShape& shape, int depth, Term outer, const Visit& visit) {
  const Axis& axis = shape.axes[depth];
  const std::int64_t outputs = axis.outputs();
  for (std::int64_t output = 0; output < outputs; ++output) {
    for (std::int64_t tap = 0; tap < axis.kernel; ++tap) {
      const std::int64_t input = output * axis.stride + tap * axis.dilation - axis.padding_before;
      if (input < 0 || input >= axis.image) continue;
      const Term term = {outer.input * axis.image + input, outer.weight * axis.kernel + tap,
                         outer.output * outputs + output};
      if (depth + 1 == shape.rank) {
        visit(term);
      } else {
        for_each_position(shape, depth + 1, term, visit);
      }
    }
  }
}

template <class Visit>
void for_each_term(const ConvShape& shape, const Visit& visit) {
  const std::int64_t group_inputs = shape.in_channels / shape.groups;
  const std::int64_t group_outputs = shape.out_channels / shape.groups;
  const std::int64_t pixels = element_count(shape.per_axis(&Axis::image));
  const std::int64_t taps = element_count(shape.per_axis(&Axis::kernel));
  const std::int64_t outputs =
      shape.axes[0].outputs() * shape.axes[1].outputs() * shape.axes[2].outputs();
  for_each_position(shape, 0, {}, [&](Term at) {
    for (std::int64_t n = 0; n < shape.batch; ++n) {
      for (std::int64_t k = 0; k < shape.out_channels; ++k) {
        const std::int64_t first_channel = k / group_outputs * group_inputs;
        for (std::int64_t c = 0; c < group_inputs; ++c) {
          visit(Term{(n * shape.in_channels + first_channel + c) * pixels + at.input,
                     (k * group_inputs + c) * taps + at.weight,
                     (n * shape.out_channels + k) * outputs + at.output});
        }
      }
    }
  });
}

std::int64_t channel_of(std::int64_t index, const Sizes& sizes) {
  return index / element_count({sizes.begin() + 2, sizes.end()}) % sizes[1];
}

template <class Real>
class Sums {
 public:
  explicit Sums(const Sizes& sizes) : sizes_(sizes), sums_(element_count(sizes)) {}

  void add(std::int64_t index, Real a, Real b) {
    const Real product = a * b;
    sums_[index].value += product;
    sums_[index].squares += product * product;
  }

  Expected finish(const Values& bias = {}) const {
    Expected expected;
    for (const Sum& sum : sums_) {
      const auto index = static_cast<std::int64_t>(expected.values.size());
      const Real offset = bias.empty() ? 0 : bias[channel_of(index, sizes_)];
      expected.values.push_back(static_cast<double>(sum.value + offset));
      expected.magnitudes.push_back(static_cast<double>(std::sqrt(sum.squares)));
    }
    return expected;
  }

 private:
  struct Sum {
    Real value = 0;
    Real squares = 0;
  };

  Sizes sizes_;
  std::vector<Sum> sums_;
};

template <class Real>
Expected reference_in(const ConvShape& shape, const Operands& operands, sc_passes pass) {
  const Values& x = operands.input;
  const Values& w = operands.weight;
  const Values& dy = operands.output_grad;
  if (pass == SC_PASS_FORWARD) {
    Sums<Real> y(shape.output());
    for_each_term(shape, [&](Term at) { y.add(at.output, x[at.input], w[at.weight]); });
    return y.finish(operands.bias);
  }
  if (pass == SC_PASS_INPUT_GRAD) {
    Sums<Real> dx(shape.input());
    for_each_term(shape, [&](Term at) { dx.add(at.input, dy[at.output], w[at.weight]); });
    return dx.finish(operands.input_grad_bias);
  }
  if (pass == SC_PASS_WEIGHT_GRAD) {
    Sums<Real> dw(shape.weight());
    for_each_term(shape, [&](Term at) { dw.add(at.weight, dy[at.output], x[at.input]); });
    return dw.finish();
  }
  Sums<Real> db({shape.out_channels});
  const Sizes output = shape.output();
  for (std::int64_t i = 0; i < element_count(output); ++i) db.add(channel_of(i, output), dy[i], 1);
  return db.finish();
}

}  // namespace

Expected reference(const ConvShape& shape, const Operands& operands, sc_dtype dtype,
                   sc_passes pass) {
  return dtype != SC_FLOAT64 ? reference_in<double>(shape, operands, pass)
                             : reference_in<long double>(shape, operands, pass);
}

double error_bound(sc_dtype dtype, sc_algorithm algorithm) {
  if (dtype == SC_FLOAT64) return 1e-12;
  if (dtype != SC_FLOAT32) return dtype == SC_BFLOAT16 ? 6e-3 : 6e-4;
  if (algorithm == SC_ALGORITHM_DIRECT) return 1e-5;
  return algorithm == SC_ALGORITHM_WINOGRAD ? 3e-5 : 3e-6;
}

std::string find_mismatch(const Values& actual, const Expected& expected, sc_passes pass,
                          double bound) {
  if (actual.size() != expected.values.size()) return "the sizes differ";
  const auto element = [&](std::size_t i) {
    std::ostringstream text;
    text.precision(10);
    text << "element " << i << " of " << actual.size() << " is " << actual[i] << ", not "
         << expected.values[i];
    return text.str();
  };
  const auto square = [](long double value) { return value * value; };
  const bool has_windows = pass == SC_PASS_FORWARD || pass == SC_PASS_INPUT_GRAD;
  long double error = 0;
  long double norm = 0;
  long double typical_norm = 0;
  double worst_error = -1;
  std::size_t worst = 0;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    const double wanted = expected.values[i];
    if (!std::isfinite(wanted) || !std::isfinite(actual[i])) {
      if (std::isnan(wanted) ? !std::isnan(actual[i]) : actual[i] != wanted) return element(i);
    } else if (has_windows && expected.magnitudes[i] == 0) {
      if (actual[i] != wanted) return element(i) + ", from a window of zeros";
    } else {
      const double difference = std::abs(actual[i] - wanted);
      if (difference > worst_error) {
        worst_error = difference;
        worst = i;
      }
      error += square(difference);
      norm += square(wanted);
      typical_norm += square(expected.magnitudes[i]);
    }
  }
  norm = std::max(norm, typical_norm);
  if (error <= square(bound) * norm) return "";
  std::ostringstream text;
  text << "error " << std::sqrt(error / norm) << " is over " << bound << "; " << element(worst);
  return text.str();
}

bool same_bits(const Values& a, const Values& b) {
  return a.size() == b.size() &&
         (a.empty() || std::memcmp(a.data(), b.data(), a.size() * sizeof a[0]) == 0);
}

}  // namespace conv_test
