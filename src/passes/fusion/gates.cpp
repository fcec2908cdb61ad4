#include "passes/fusion/fusion.hpp"

namespace specconv::passes {
namespace {

// scale * base + shift
struct Line {
  Value* base;
  double scale = 1, shift = 0;
};

// The node that wrote the value, if it is a bare binary operation.
const Node* binary_behind(const Value& value) {
  const Node* const node = written_by(kMap, value);
  if (node == nullptr || !node->has_input(kB) || node->has_input(kC)) return nullptr;
  return node->attributes<Formula>().function.kind == Unary::kNone ? node : nullptr;
}

// Steps back over one operation with a number.
bool step_back(Line& line) {
  const Node* const node = binary_behind(*line.base);
  if (node == nullptr) return false;
  const Binary kind = node->attributes<Formula>().binary;
  const bool commutes = kind == Binary::kAdd || kind == Binary::kMul;
  double number = 0;
  const int variable = is_uniform(node->input(kB), number)               ? kA
                       : commutes && is_uniform(node->input(kA), number) ? kB
                                                                         : -1;
  if (variable < 0 || (!commutes && kind != Binary::kDiv)) return false;
  if (node->input(variable).shape != line.base->shape) return false;
  if (kind == Binary::kAdd) line.shift += line.scale * number;
  if (kind != Binary::kAdd) line.scale *= kind == Binary::kMul ? number : 1 / number;
  line.base = &node->input(variable);
  return true;
}

// It stops at a value with several readers, as a gate's input is.
Line line_behind(Line line) {
  constexpr int kMostSteps = 3;
  for (int step = 0; step < kMostSteps && line.base->has_one_reader(); ++step) {
    if (!step_back(line)) break;
  }
  return line;
}

bool is_near(double value, double exact) {
  constexpr double kRoundings = 4e-7;
  return greater(value - exact, exact - value) <= kRoundings * greater(exact, -exact);
}

// A polynomial in one value, from the constant term up.
struct Cubic {
  static constexpr int kTerms = 4;
  double of[kTerms] = {};
};

// False unless the value is such a polynomial in x, within so many operations.
bool read_cubic(const Value& value, const Value& x, int depth, Cubic& result) {
  result = {{0, &value == &x ? 1.0 : 0}};
  if (&value == &x || is_uniform(value, result.of[0])) return true;
  const Node* const node = depth > 0 ? binary_behind(value) : nullptr;
  Cubic a, b;
  if (node == nullptr || !read_cubic(node->input(kA), x, depth - 1, a) ||
      !read_cubic(node->input(kB), x, depth - 1, b))
    return false;
  const Binary kind = node->attributes<Formula>().binary;
  for (int i = 0; i < Cubic::kTerms; ++i) {
    if (kind == Binary::kAdd) result.of[i] = a.of[i] + b.of[i];
    for (int j = 0; kind == Binary::kMul && j < Cubic::kTerms; ++j) {
      if (a.of[i] == 0 || b.of[j] == 0) continue;
      if (i + j >= Cubic::kTerms) return false;
      result.of[i + j] += a.of[i] * b.of[j];
    }
  }
  return kind == Binary::kAdd || kind == Binary::kMul;
}

// Whether x * (outer of the gate) is Gelu's tanh form.
bool is_tanh_gelu(const Line& outer, const Node& gate, const Value& x) {
  constexpr int kMostOperations = 6;
  Cubic inner;
  return gate.attributes<Formula>().function.kind == Unary::kTanh && is_near(outer.scale, 0.5) &&
         is_near(outer.shift, 0.5) && read_cubic(gate.input(), x, kMostOperations, inner) &&
         inner.of[0] == 0 && is_near(2 * inner.of[1], kernels::TanhGelu::kLinear) &&
         inner.of[2] == 0 && is_near(2 * inner.of[3], kernels::TanhGelu::kCubic);
}

// What x * (outer of function(inner of x)) is, if it has a name.
Unary name_of(const Line& outer, Function function, const Line& inner) {
  const auto is = [](const Line& line, double scale, double shift) {
    return is_near(line.scale, scale) && is_near(line.shift, shift);
  };
  switch (function.kind) {
    case Unary::kSigmoid:
      return is(outer, 1, 0) && is(inner, 1, 0) ? Unary::kSwish : Unary::kNone;
    case Unary::kErf:
      return is(outer, 0.5, 0.5) && is(inner, 0.70710678118654752, 0) ? Unary::kGelu : Unary::kNone;
    case Unary::kHardSigmoid:
      return is(outer, 1, 0) && is(inner, 1, 0) &&
                     is({{}, function.alpha, function.beta}, 1.0 / 6, 0.5)
                 ? Unary::kHardSwish
                 : Unary::kNone;
    case Unary::kClip:
      return is(outer, 1.0 / 6, 0) && is(inner, 1, 3) && function.alpha == 0 && function.beta == 6
                 ? Unary::kHardSwish
                 : Unary::kNone;
    default:
      return Unary::kNone;
  }
}

}  // namespace

void recognize_gate(Builder&, Node& node) {
  if (node.op != &kMap) return;
  Line whole{&node.output()};
  if (step_back(whole)) whole = line_behind(whole);
  const Node* const product = binary_behind(*whole.base);
  if (product == nullptr || product->attributes<Formula>().binary != Binary::kMul ||
      whole.shift != 0) {
    return;
  }
  for (const int side : {kA, kB}) {
    const Line x = line_behind({&product->input(side), whole.scale});
    const Line outer = line_behind({&product->input(kA + kB - side), x.scale});
    const Node* const gate = written_by(kMap, *outer.base);
    if (x.shift != 0 || gate == nullptr || gate->has_input(kB)) continue;
    const Line inner = line_behind({&gate->input()});
    const Unary kind = is_tanh_gelu(outer, *gate, *x.base) ? Unary::kTanhGelu
                       : inner.base == x.base
                           ? name_of(outer, gate->attributes<Formula>().function, inner)
                           : Unary::kNone;
    if (kind == Unary::kNone) continue;
    node.attributes<Formula>() = {Binary::kNone, {kind}};
    node.label.work = kind == Unary::kSwish       ? "Swish"
                      : kind == Unary::kHardSwish ? "HardSwish"
                                                  : "Gelu";
    Graph::connect(node.inputs[kA], x.base);
    Graph::connect(node.inputs[kB], nullptr);
    return;
  }
}

}  // namespace specconv::passes
