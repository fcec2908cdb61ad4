#include "io/models/import/curves.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace specconv::io {
namespace {

constexpr int kLongestSpelling = 6;  // in nodes, one after another
// Around each bend, and far enough out to show a bound.
constexpr double kPoints[] = {-1e4, -7, -3.2, -2.7, -1, -0.3, 0, 0.4, 1.3, 2.7, 3.2, 5.8, 6.3, 1e4};

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double hard_sigmoid(double x) { return std::clamp(x / 6 + 0.5, 0.0, 1.0); }
double gelu(double x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; }

// An operand that is left out is NaN, which fmin and fmax ignore.
double apply(const sc_node& node, double x, double b, double c) {
  const std::string_view op = node.op;
  if (op == "Add") return x + b;
  if (op == "Sub") return x - b;
  if (op == "Mul") return x * b;
  if (op == "Div") return x / b;
  if (op == "Max") return std::max(x, b);
  if (op == "Min") return std::min(x, b);
  if (op == "Relu") return std::max(x, 0.0);
  if (op == "PRelu") return x < 0 ? b * x : x;
  if (op == "LeakyRelu") return x < 0 ? number_of(node, "alpha", 0.01) * x : x;
  if (op == "Clip")
    return std::fmin(std::fmax(x, number_of(node, "min", b)), number_of(node, "max", c));
  if (op == "Sigmoid") return sigmoid(x);
  if (op == "Swish") return x * sigmoid(number_of(node, "alpha", 1) * x);
  if (op == "HardSigmoid") {
    return std::clamp(number_of(node, "alpha", 0.2) * x + number_of(node, "beta", 0.5), 0.0, 1.0);
  }
  if (op == "HardSwish") return x * hard_sigmoid(x);
  if (op == "Tanh") return std::tanh(x);
  if (op == "Erf") return std::erf(x);
  return op == "Gelu" && text_of(node, "approximate") != "tanh" ? gelu(x) : NAN;
}

// A tensor's value where `input` is x, or NaN if it is no function of that alone.
double value_at(const GraphFacts& facts, const std::string& name, const std::string& input,
                double x, int depth = 0) {
  if (name == input) return x;
  if (facts.is_constant(name))
    return product_of(facts.shape(name)) == 1 ? facts.values(name)[0] : NAN;
  const sc_node* const node = facts.producer(name);
  if (node == nullptr || node->input_count > 3 || depth == kLongestSpelling) return NAN;
  double operands[] = {NAN, NAN, NAN};
  for (std::int64_t i = 0; i < node->input_count; ++i) {
    if (*node->inputs[i] == '\0') continue;
    operands[i] = value_at(facts, node->inputs[i], input, x, depth + 1);
    if (std::isnan(operands[i])) return NAN;
  }
  return apply(*node, operands[0], operands[1], operands[2]);
}

std::optional<FoundActivation> match(const GraphFacts& facts, const std::string& name,
                                     const std::string& input) {
  const double slope = -value_at(facts, name, input, -1);
  const auto equals = [&](const auto& function) {
    return std::ranges::all_of(kPoints, [&](double x) {
      return std::abs(value_at(facts, name, input, x) - function(x)) <=
             1e-6 * (1 + std::abs(function(x)));
    });
  };
  const std::pair<sc_layer_kind, double (*)(double)> known[] = {
      {SC_LAYER_RELU, [](double x) { return std::max(x, 0.0); }},
      {SC_LAYER_RELU6, [](double x) { return std::clamp(x, 0.0, 6.0); }},
      {SC_LAYER_TANH, [](double x) { return std::tanh(x); }},
      {SC_LAYER_SIGMOID, sigmoid},
      {SC_LAYER_HARD_SIGMOID, hard_sigmoid},
      {SC_LAYER_SILU, [](double x) { return x * sigmoid(x); }},
      {SC_LAYER_HARD_SWISH, [](double x) { return x * hard_sigmoid(x); }},
      {SC_LAYER_GELU, gelu}};
  for (const auto& [kind, function] : known) {
    if (equals(function)) return FoundActivation{input, kind, 0};
  }
  const bool leaks =
      slope > 0 && slope < 1 && equals([&](double x) { return std::max(x, slope * x); });
  return leaks ? std::optional(FoundActivation{input, SC_LAYER_LEAKY_RELU, slope}) : std::nullopt;
}

}  // namespace

std::optional<FoundActivation> find_activation(const GraphFacts& facts, const std::string& name) {
  std::optional<FoundActivation> longest;
  const sc_node* node = facts.producer(name);
  for (int length = 0; node != nullptr && length < kLongestSpelling; ++length) {
    const std::string input =
        *std::find_if(node->inputs, node->inputs + node->input_count,
                      [&](const char* each) { return !facts.is_constant(each); });
    if (auto found = match(facts, name, input)) longest = std::move(found);
    node = facts.producer(input);
  }
  return longest;
}

}  // namespace specconv::io
