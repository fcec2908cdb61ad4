// The answers that a program may decide on are those of direct convolution.
#include <algorithm>
#include <cmath>
#include <limits>

#include "support/random_cases.hpp"
#include "support/runner.hpp"

namespace conv_test {
namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr sc_passes kWindowPasses = SC_PASS_FORWARD | SC_PASS_INPUT_GRAD;

SUITE_FOR_EACH_ALGORITHM(Answers);

template <class Change>
Values each(Values values, const Change& change) {
  for (double& value : values) value = change(value);
  return values;
}

// With no bias.
template <class OfData, class OfWeight>
Operands each(const Operands& operands, const OfData& of_data, const OfWeight& of_weight) {
  return {each(operands.input, of_data),
          each(operands.weight, of_weight),
          each(operands.output_grad, of_data),
          {},
          {}};
}

double magnitude(double value) { return std::abs(value); }
double one(double /*value*/) { return 1; }

// Calls change(value) for each element of a random box of each sample, in some or all channels.
template <class Change>
void change_box(const Sizes& sizes, Random& random, Values& values, const Change& change) {
  const std::int64_t sample_size = element_count({sizes.begin() + 1, sizes.end()});
  for (std::int64_t sample = 0; sample < sizes[0]; ++sample) {
    Sizes begin(sizes.size(), 0);
    Sizes end = sizes;
    for (std::size_t axis = random.one_in(4) ? 1 : 2; axis < sizes.size(); ++axis) {
      if (random.one_in(3)) continue;
      begin[axis] = random.between(0, sizes[axis] - 1);
      end[axis] = random.between(begin[axis] + 1, sizes[axis]);
    }
    for (std::int64_t i = 0; i < sample_size; ++i) {
      bool inside = true;
      for (std::int64_t rest = i, axis = std::ssize(sizes) - 1; axis > 0; rest /= sizes[axis--]) {
        inside &= rest % sizes[axis] >= begin[axis] && rest % sizes[axis] < end[axis];
      }
      if (inside) change(values[sample * sample_size + i]);
    }
  }
}

// Calls body(the tensor's sizes, its values) for the input and the output's gradient.
template <class Body>
void for_both_images(const ConvShape& shape, Operands& operands, const Body& body) {
  body(shape.input(), operands.input);
  body(shape.output(), operands.output_grad);
}

// A case's operands, and its results on each instruction set.
class Outcome {
 public:
  explicit Outcome(CaseSpec spec) : operands(make_operands(spec)), spec_(spec) {
    for (const sc_isa isa : isas_to_test()) {
      spec.isa = isa;
      const Runner runner(spec);
      runs_.emplace_back(runner.line(), runner.run(operands));
    }
  }

  Values direct(const Operands& others, sc_passes pass) const {
    return reference(spec_.shape, others, spec_.dtype, pass).values;
  }

  // Those of `passes` that were run.
  std::vector<sc_passes> passes(sc_passes passes = SC_PASS_ALL & ~SC_PASS_BIAS_GRAD) const {
    std::vector<sc_passes> found;
    for (const sc_passes pass : kEachPass) {
      if ((pass & passes & spec_.passes) != 0) found.push_back(pass);
    }
    return found;
  }

  // Of is_right(index, result) for each of the pass's results.
  template <class IsRight>
  void expect(sc_passes pass, const IsRight& is_right) const {
    for (const auto& [line, results] : runs_) {
      const Values& values = results.at(pass);
      for (std::size_t i = 0; i < values.size(); ++i) {
        if (is_right(i, values[i])) continue;
        ADD_FAILURE() << pass_name(pass) << ": element " << i << " is " << values[i] << ", not "
                      << direct(operands, pass)[i] << " in " << line;
        break;
      }
    }
  }

  const Operands operands;

 private:
  CaseSpec spec_;
  std::vector<std::pair<std::string, Results>> runs_;
};

// Of each result whose window holds only whole numbers, small enough to add up in any order.
void expect_exact_whole_numbers(const CaseSpec& spec, sc_passes passes) {
  const Outcome outcome(spec);
  const Operands& operands = outcome.operands;
  const double limit = spec.dtype == SC_FLOAT32 ? 0x1p23 : 0x1p52;
  const auto is_fractional = [&](double value) {
    return value != std::round(value) || std::abs(value) >= 2 * limit ? 1. : 0.;
  };
  for (const sc_passes pass : outcome.passes(passes)) {
    const Values right = outcome.direct(operands, pass);
    const Values totals = outcome.direct(each(operands, magnitude, magnitude), pass);
    const Values fractions = outcome.direct(each(operands, is_fractional, one), pass);
    outcome.expect(pass, [&](std::size_t i, double result) {
      return result == right[i] || totals[i] > limit || fractions[i] > 0;
    });
  }
}

// Masks, counts, bytes, and numbers that leave no bit to spare.
void make_whole(sc_dtype dtype, const ConvShape& shape, Random& random, Operands& operands) {
  const double terms =
      static_cast<double>(element_count(shape.weight())) / static_cast<double>(shape.out_channels);
  const double room = (dtype == SC_FLOAT32 ? 0x1p24 : 0x1p53) / terms;
  const double weight_peak = random.pick({1., 1., 3., 255., std::sqrt(room)});
  const double data_peak = random.pick({1., 255., room / weight_peak});
  const auto to_whole = [&](Values& values, double peak) {
    const bool has_signs = random.one_in(2);
    for (double& value : values) value = std::round((has_signs ? value : std::abs(value)) * peak);
  };
  to_whole(operands.weight, weight_peak);
  to_whole(operands.input, data_peak);
  to_whole(operands.output_grad, random.pick({1., data_peak}));
  to_whole(operands.bias, 100);
  to_whole(operands.input_grad_bias, 100);
}

TEST_P(Answers, WholeNumbersStayExact) {
  for_random_cases(GetParam(), 40, [](ConvCase test) {
    test.alter("whole", std::bind_front(make_whole, test.spec().dtype));
    expect_exact_whole_numbers(test.spec(), SC_PASS_ALL & ~SC_PASS_BIAS_GRAD);
  });
}

TEST_P(Answers, WholeNumbersStayExactBesideOthers) {
  for_random_cases(GetParam(), 30, [](ConvCase test) {
    test.alter("partly whole", [dtype = test.spec().dtype](const ConvShape& shape, Random& random,
                                                           Operands& operands) {
      make_whole(dtype, shape, random, operands);
      for_both_images(shape, operands, [&](const Sizes& sizes, Values& values) {
        const double other = random.pick({0.25, 1000.5, kNan, 1e20});
        change_box(sizes, random, values, [&](double& value) { value = other; });
      });
    });
    expect_exact_whole_numbers(test.spec(), kWindowPasses);
  });
}

// Gives the values one sign, and so wide a range that the smallest drown in the others' rounding.
void give_one_sign(const Sizes& sizes, Random& random, Values& values) {
  const double sign = random.pick({1, 1, -1});
  for (double& value : values) value = sign * std::pow(value, 8);
  change_box(sizes, random, values, [](double& value) { value *= 1e-9; });
}

void expect_signs_hold(const CaseSpec& spec, sc_passes passes) {
  const Outcome outcome(spec);
  const auto sign = [](double value) { return value > 0 ? 1. : value < 0 ? -1. : 0.; };
  const Operands signs = each(outcome.operands, sign, sign);
  for (const sc_passes pass : outcome.passes(passes)) {
    const Values balance = outcome.direct(signs, pass);
    const Values terms = outcome.direct(each(signs, magnitude, magnitude), pass);
    outcome.expect(pass, [&](std::size_t i, double result) {
      return std::abs(balance[i]) != terms[i] || result * balance[i] >= 0;
    });
  }
}

TEST_P(Answers, TermsOfOneSignGiveASumOfThatSign) {
  for_random_cases(GetParam(), 30, [](ConvCase test) {
    test.bias(false).alter("one sign", [](const ConvShape& shape, Random& random, Operands& all) {
      give_one_sign(shape.weight(), random, all.weight);
      give_one_sign(shape.input(), random, all.input);
      give_one_sign(shape.output(), random, all.output_grad);
    });
    expect_signs_hold(test.spec(), SC_PASS_ALL & ~SC_PASS_BIAS_GRAD);
  });
}

TEST_P(Answers, SignsHoldBesideValuesOfTheOtherSign) {
  for_random_cases(GetParam(), 30, [](ConvCase test) {
    test.bias(false).alter("regions", [](const ConvShape& shape, Random& random, Operands& all) {
      for (double& value : all.weight) value = std::pow(value, 20) + 1e-12;
      for_both_images(shape, all, [&](const Sizes& sizes, Values& values) {
        give_one_sign(sizes, random, values);
        change_box(sizes, random, values, [](double& value) { value = -value; });
      });
    });
    expect_signs_hold(test.spec(), kWindowPasses);
  });
}

void make_sparse(const ConvShape& shape, Random& random, Operands& operands) {
  const std::int64_t taps = element_count(shape.per_axis(&Axis::kernel));
  const std::int64_t rarity = random.pick({2, 4});
  for (std::int64_t tap = 0; tap < taps; ++tap) {
    if (random.one_in(rarity)) continue;
    for (std::size_t i = tap; i < operands.weight.size(); i += taps) operands.weight[i] = 0;
  }
  for_both_images(shape, operands, [&](const Sizes& sizes, Values& values) {
    const std::int64_t pixels = element_count({sizes.begin() + 2, sizes.end()});
    const std::int64_t period = random.pick({1, 5, 23});
    for (std::int64_t i = 0; i < std::ssize(values); ++i) {
      if (i % pixels % period != 0) values[i] = 0;
    }
  });
}

TEST_P(Answers, ATapThatIsZeroInEveryChannelReachesNothing) {
  for_random_cases(GetParam(), 40, [](ConvCase test) {
    test.alter("sparse", make_sparse);
    test.passes(SC_PASS_ALL).run_only(kWindowPasses).expect_matches_reference();
  });
}

TEST_P(Answers, TheZerosAtTheEndsOfALongWindowReachNothing) {
  const auto tapered = [](const ConvShape& shape, Random& random, Operands& operands) {
    const std::int64_t taps = shape.per_axis(&Axis::kernel)[0];
    for (std::int64_t i = 0; i < std::ssize(operands.weight); ++i) {
      if (i % taps < 3 || i % taps >= taps - 20) operands.weight[i] = 0;
    }
    for_both_images(shape, operands, [&](const Sizes& sizes, Values& values) {
      change_box(sizes, random, values, [](double& x) { x = 0; });
    });
  };
  for (const std::int64_t stride : {1, 3, 19}) {
    ConvCase test = ConvCase().input(4, 2, 700).kernel(18, 100).stride(stride).padding(99);
    if (!takes_kernel(GetParam(), test.spec().shape)) continue;
    test.algorithm(GetParam()).alter("tapered", tapered).passes(kWindowPasses);
    test.prepared().expect_matches_reference();
  }
}

TEST_P(Answers, ADeadTapReachesNothingButNanAndInfEvenFromHugeValues) {
  for_random_cases(GetParam(), 30, [](ConvCase test) {
    test.alter("sparse outliers", [](const ConvShape& shape, Random& random, Operands& operands) {
      make_sparse(shape, random, operands);
      for (Values* values : {&operands.input, &operands.output_grad, &operands.weight}) {
        const double factor = random.pick({1., 0x1p50, values == &operands.weight ? 1 : kInf});
        for (double& x : *values) x = x != 0 && random.one_in(30) ? x * factor : x;
      }
    });
    const Outcome outcome(test.passes(SC_PASS_ALL).spec());
    const auto is_nonzero = [](double value) { return value != 0 ? 1. : 0.; };
    for (const sc_passes pass : {SC_PASS_FORWARD, SC_PASS_INPUT_GRAD}) {
      const Values right = outcome.direct(outcome.operands, pass);
      const Values terms = outcome.direct(each(outcome.operands, is_nonzero, is_nonzero), pass);
      outcome.expect(pass, [&](std::size_t i, double result) {
        if (std::isnan(right[i])) return std::isnan(result);
        return terms[i] > 0 || result == right[i];
      });
    }
  });
}

// Regions of three magnitudes, with random signs. One weight of each filter may do all the work,
// which gives the largest error for their sum.
void expect_large_values_stay_local(ConvCase test, sc_passes pass) {
  Random draws(test.spec().seed);
  const bool is_double = test.spec().dtype == SC_FLOAT64;
  const auto ratio = [&] {
    const double power = std::ldexp(1, static_cast<int>(draws.between(3, 14)));
    return draws.one_in(4) ? 0x1p55 : power * (is_double ? 0x1p29 : 1);
  };
  const double middle = ratio();
  const double scales[] = {1, middle, middle * ratio()};
  test.bias(false).alter("scales", [=](const ConvShape& shape, Random& random, Operands& all) {
    const auto lopsided = [](double weight) { return std::pow(weight, 31) + 1e-15; };
    if (random.one_in(2)) all.weight = each(all.weight, lopsided);
    for_both_images(shape, all, [&](const Sizes& sizes, Values& values) {
      values = each(values, [](double value) { return std::copysign(1, value); });
      for (const double scale : {scales[1], scales[2], 0.}) {
        if (random.one_in(3)) continue;
        change_box(sizes, random, values, [&](double& x) { x = std::copysign(scale, x); });
      }
    });
  });
  const Outcome outcome(test.passes(SC_PASS_ALL).spec());
  const Operands& operands = outcome.operands;
  const Values right = outcome.direct(operands, pass);
  Values largest(right.size());
  for (const double scale : scales) {
    const auto reaches = [&](double value) { return std::abs(value) >= scale ? 1. : 0.; };
    const Values counts = outcome.direct(each(operands, reaches, one), pass);
    for (std::size_t i = 0; i < counts.size(); ++i) largest[i] = counts[i] > 0 ? scale : largest[i];
  }
  // Of each result's channel, whether or not they meet the image.
  const ConvShape& shape = test.spec().shape;
  const Sizes sizes = pass == SC_PASS_FORWARD ? shape.output() : shape.input();
  const std::int64_t taps = element_count(shape.per_axis(&Axis::kernel));
  const std::int64_t inputs = shape.in_channels / shape.groups;
  Values weights(sizes[1]);
  for (std::int64_t i = 0; i < std::ssize(operands.weight); ++i) {
    const std::int64_t output = i / taps / inputs;
    const std::int64_t input =
        output / (shape.out_channels / shape.groups) * inputs + i / taps % inputs;
    weights[pass == SC_PASS_FORWARD ? output : input] += std::abs(operands.weight[i]);
  }
  const std::size_t pixels = element_count({sizes.begin() + 2, sizes.end()});
  outcome.expect(pass, [&](std::size_t i, double result) {
    return std::abs(result - right[i]) <= 1e-3 * weights[i / pixels % weights.size()] * largest[i];
  });
}

TEST_P(Answers, LargeValuesStayLocal) {
  for_random_cases(GetParam(), 50, [](const ConvCase& test) {
    expect_large_values_stay_local(test, SC_PASS_FORWARD);
  });
}

TEST_P(Answers, LargeValuesStayLocalInATransposedConvolution) {
  for_random_cases(GetParam(), 30, [](ConvCase test) {
    expect_large_values_stay_local(test.flags(SC_CONV_TRANSPOSED), SC_PASS_INPUT_GRAD);
  });
}

TEST_P(Answers, AnyPatternOfNanAndInfGivesWhatDirectSumsDo) {
  for_random_cases(GetParam(), 60, [](ConvCase test) {
    test.alter("non-finite", [](const ConvShape& shape, Random& random, Operands& operands) {
      const auto spoil = [&](const Sizes& sizes, Values& values) {
        if (random.one_in(2)) values = each(values, magnitude);
        for (const double other : {0., kInf, -kInf, kNan}) {
          if (!random.one_in(3)) continue;
          const std::int64_t rarity = random.pick({1, 1, 10, 200});
          change_box(sizes, random, values,
                     [&](double& x) { x = random.one_in(rarity) ? other : x; });
        }
      };
      if (random.one_in(3)) spoil(shape.weight(), operands.weight);
      for_both_images(shape, operands, spoil);
    });
    test.passes(SC_PASS_ALL);
    const Outcome outcome(test.spec());
    for (const sc_passes pass : outcome.passes()) {
      const Values right = outcome.direct(outcome.operands, pass);
      outcome.expect(pass, [&](std::size_t i, double result) {
        if (std::isfinite(right[i])) return std::abs(result - right[i]) < 0.01;
        return std::isnan(right[i]) ? std::isnan(result) : result == right[i];
      });
    }
  });
}

}  // namespace
}  // namespace conv_test
