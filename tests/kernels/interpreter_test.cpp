// The interpreter, and the lists that it has compiled, against the same actions on single numbers.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>
#include <random>

#include "kernels/strided.hpp"
#include "trial.hpp"

namespace specconv::kernels {
namespace {

using enum Action;
using Code = std::vector<Instruction>;

enum Operand : std::uint8_t { kX, kY, kOut, kMean, kScale, kShift, kSums, kProducts, kOperands };
constexpr std::uint8_t kFirst = kMostGivenOperands, kSecond = kFirst + 1;
constexpr Formula kRelu6{Binary::kNone, {Unary::kClip, 0, 6}}, kLarger{Binary::kMax},
    kSigmoid{Binary::kNone, {Unary::kSigmoid}};

Code joined(std::initializer_list<Code> parts) {
  Code all;
  for (const Code& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

std::vector<Code> lists() {
  const Code centre = {{kLoad, kX}, {kSub, kMean}}, line = {{kMultiplyAdd, kScale, kShift}};
  const Code keep = {{kStore, kFirst}}, store = {{kStore, kOut}}, sum = {{kSum, kSums}};
  const Code products = {{kMul, kFirst}, {kSum, kProducts}};
  const Code clip = {{.action = kClip, .formula = &kRelu6}};
  const Code slope = {{kMul, kScale}, {kAddProduct, kY, kShift}, {kAdd, kMean}};
  const Code meet = {{kLoad, kX},   {kAdd, kY},      {kStore, kFirst},
                     {kLoad, kOut}, {kGate, kFirst}, {kStore, kSecond}};
  std::vector<Code> all = {
      {{kLoad, kX}, {kSum, kSums}, {kSub, kMean}, {kSquare}, {kSum, kProducts}},
      joined({centre, line, clip, store}),
      joined({centre, line, {{kSwish}}, store}),
      joined({centre, line, {{kSwish}}, store, sum}),
      joined({centre, line, {{kHardSwish}}, store}),
      joined({centre, line, {{kAdd, kY}}, store}),
      joined({centre, line, {{kAdd, kY}}, clip, store}),
      joined({centre, keep, line, {{kGate, kY}, {kStore, kY}}, sum, products}),
      joined({centre,
              keep,
              line,
              {{kGate, kY}, {kStore, kSecond}},
              sum,
              products,
              {{kLoad, kSecond}, {kMultiplyAdd, kScale, kOut}},
              store}),
      joined({centre, slope, store}),
      joined({centre, slope, store, sum}),
      joined({centre, {{kMultiplyAdd, kScale, kY}, {kAdd, kShift}}, store}),
      joined({{{kLoad, kX}, {kMul, kY}}, sum}),
      joined({meet, store, sum, centre, {{kMul, kSecond}, {kSum, kProducts}}}),
      joined({meet, store, sum, sum, centre, {{kMul, kSecond}, {kSum, kProducts}}}),
      joined({centre, {{kGelu}}, store}),
      joined({centre, {{kGeluSlope}}, store}),
      // These only resemble compiled ones.
      joined({{{kLoad, kX}, {kSub, kY}}, line, clip, store}),
      joined({centre, keep, line, {{kGate, kY}, {kStore, kSecond}}, sum, products}),
      joined(
          {{{kFormula, kX, kY, Instruction::kAbsent, kFirst, &kLarger}, {kMul, kFirst}}, store})};
  all.push_back(joined({{{kLoad, kX}, {.action = kFunction, .out = kFirst, .formula = &kSigmoid}},
                        {{kStore, kFirst}, {kLoad, kY}, {kDiv, kFirst}, {kMax, kX}, {kMin, kScale}},
                        store}));
  for (const Action action : {kSwishSlope, kHardSwishSlope}) {
    all.push_back(joined({centre, keep, line, {{action}, {kMul, kY}}, store, sum, products}));
    all.push_back(joined({{{kLoad, kY}},
                          line,
                          {{kStore, kSecond}},
                          centre,
                          keep,
                          line,
                          {{action}, {kMul, kSecond}},
                          store,
                          sum,
                          products}));
  }
  return all;
}

// `at` gives an operand's number.
template <class At>
void run_on_one(const Code& code, const At& at) {
  double x = 0;
  for (const auto& [action, a, b, c, out, formula] : code) {
    const double gate = 1 / (1 + std::exp(-x));
    if (action == kLoad) x = at(a);
    if (action == kStore) at(a) = x;
    if (action == kSum) at(a) += x;
    if (action == kAdd) x += at(a);
    if (action == kSub) x -= at(a);
    if (action == kMul) x *= at(a);
    if (action == kDiv) x /= at(a);
    if (action == kMax) x = std::max(x, at(a));
    if (action == kMin) x = std::min(x, at(a));
    if (action == kFunction) x = gate;
    if (action == kGate) x = x > 0 ? at(a) : 0;
    if (action == kSquare) x *= x;
    if (action == kMultiplyAdd) x = x * at(a) + at(b);
    if (action == kAddProduct) x += at(a) * at(b);
    if (action == kClip) x = std::clamp(x, 0.0, 6.0);
    if (action == kSwish) x *= gate;
    if (action == kSwishSlope) x = gate * (1 + x * (1 - gate));
    if (action == kHardSwish) x *= std::clamp(x + 3, 0.0, 6.0) / 6;
    if (action == kHardSwishSlope) x = x <= -3 ? 0 : x >= 3 ? 1 : x / 3 + 0.5;
    if (action == kGelu) x *= std::erfc(-x / std::numbers::sqrt2) / 2;
    if (action == kGeluSlope) {
      x = std::erfc(-x / std::numbers::sqrt2) / 2 +
          x * std::exp(-x * x / 2) / std::sqrt(2 * std::numbers::pi);
    }
    if (action == kFormula) x = at(out) = std::max(at(a), at(b));
  }
}

void expect_same(sc_isa isa, const Code& code, Extent extent) {
  const Index stride = extent.columns + kMaxLanes, count = extent.rows * stride;
  std::mt19937 random(1);
  std::vector<double> exact(kOperands * count);
  // Eighths, so that no rounding decides a comparison.
  for (double& value : exact) value = static_cast<double>(random() % 33) / 8 - 2;
  std::vector<float> tensors(exact.begin(), exact.end());
  std::vector<double> totals = exact;

  std::vector<OperandRows> operands;
  operands.reserve(kOperands);
  for (Index i = 0; i < kOperands; ++i) {
    operands.push_back(i >= kSums
                           ? OperandRows{reinterpret_cast<std::byte*>(&totals[i * count]), 0, 8}
                           : OperandRows{reinterpret_cast<std::byte*>(&tensors[i * count]),
                                         i < kMean ? 4 * stride : 0, 4});
  }
  strided_kernels_for(SC_ELEMENT_FLOAT32, isa).interpret(code, extent, operands);

  for (Index i = 0; i < extent.rows * extent.columns; ++i) {
    std::map<int, double> temporaries;
    run_on_one(code, [&](int operand) -> double& {
      const Index row = operand < kMean ? i / extent.columns : 0;
      return operand >= kFirst ? temporaries[operand]
                               : exact[operand * count + row * stride + i % extent.columns];
    });
  }
  for (Index i = 0; i < kOperands * count; ++i)
    ASSERT_NEAR(i / count >= kSums ? totals[i] : tensors[i], exact[i], 5e-5) << "element " << i;
}

TEST(Interpreter, GivesEachElementWhatItsInstructionsSay) {
  for (const sc_isa isa : isas_to_test()) {
    int number = 0;
    for (const Code& code : lists()) {
      SCOPED_TRACE(std::string(sc_isa_name(isa)) + ", list " + std::to_string(number++));
      for (const Extent extent : {Extent{1, 3}, {8, 16}, {19, 37}}) expect_same(isa, code, extent);
    }
  }
}

}  // namespace
}  // namespace specconv::kernels
