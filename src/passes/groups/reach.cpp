#include "passes/groups/reach.hpp"

#include <algorithm>
#include <numeric>
#include <optional>

namespace specconv::passes {
namespace {

using MaybeReach = std::optional<Reach>;

bool is_reshape(const Node& node) { return node.op == &kReshape || node.op == &kReshapedCopy; }

bool has_window(const Node& node) {
  return node.op == &kPool ||
         (node.op == &kConv && node.attributes<Conv>().kind != Conv::Kind::kProduct);
}

const Shape& shape_of(const Node& node) {
  return node.op == &kProgram ? node.attributes<Program>().shape : node.output().shape;
}

Reach along(const Value& value, int axis) { return {axis, static_cast<Index>(value.shape[axis])}; }

// For a value that broadcasts against the shape.
Reach broadcast(const Value& value, const Shape& shape, int axis) {
  const int own = axis + value.shape.rank - shape.rank;
  return own >= 0 && value.shape[own] == shape[axis] ? along(value, own) : Reach{};
}

MaybeReach through_window(const Node& node, int axis) {
  Reach reach = along(node.input(), axis);
  if (axis < 2) return axis == 0 ? MaybeReach(reach) : std::nullopt;
  const Conv* const conv = convolution_of(node);
  const Window::Axis& window =
      (conv != nullptr ? conv->window : node.attributes<Pooling>().window).axis[axis - 2];
  const auto stride = static_cast<Index>(window.stride), before = static_cast<Index>(window.before);
  const Index rest = static_cast<Index>(window.reach()) - 1 - before;
  if (conv != nullptr && conv->kind == Conv::Kind::kTransposed) {
    if (window.reach() < stride) return std::nullopt;
    reach.divisor = stride, reach.before = rest, reach.after = before;
  } else {
    reach.stride = stride, reach.before = before, reach.after = rest;
  }
  // No piece may meet only padding.
  const auto size = static_cast<Index>(node.output().shape[axis]);
  if (reach.of({0, 1}).size() <= 0 || reach.of({size - 1, size}).size() <= 0) return std::nullopt;
  return reach;
}

// A rule may pick any positions, so this is the narrowest band along the diagonal that has them
// all.
MaybeReach through_rule(const Node& node) {
  constexpr Index kEntries = 64;
  const auto& resample = node.attributes<Resample>();
  if (resample.taps > kEntries) return std::nullopt;
  Reach reach = along(node.input(), resample.axis);
  const auto size = static_cast<Index>(node.output().shape[resample.axis]);
  const Index common = std::gcd(size, reach.size), most = kEntries / resample.taps;
  reach.stride = reach.size / common, reach.divisor = size / common;
  std::int32_t indices[kEntries];
  double weights[kEntries];
  for (Index number = 0; number * most < size; ++number) {
    const Range positions = part_at(number, most, size);
    resample.find_taps(resample.rule, positions, indices, weights);
    for (Index i = positions.begin, entry = 0; i < positions.end; ++i) {
      for (int tap = 0; tap < resample.taps; ++tap) {
        const Index ahead = indices[entry++] * reach.divisor - i * reach.stride;
        reach.before = greater(reach.before, -ahead), reach.after = greater(reach.after, ahead);
      }
    }
  }
  return reach;
}

// An axis may take in a short one that follows it, as in a pixel shuffle, or give one up.
MaybeReach through_reshape(const Node& node, int axis) {
  constexpr Index kMostFactor = 16;
  const Shape &from = node.input().shape, &to = node.output().shape;
  if (from.elements() == 0) return std::nullopt;
  for (int own = 0; own < from.rank; ++own) {
    if (from[own] == 1 || from.elements(own) != to.elements(axis)) continue;
    Reach reach = along(node.input(), own);
    const auto size = static_cast<Index>(to[axis]);
    const Index factor = greater(size, reach.size) / lesser(size, reach.size);
    if (factor > kMostFactor || factor * lesser(size, reach.size) != greater(size, reach.size))
      break;
    if (size > reach.size) reach.divisor = factor, reach.before = factor - 1;
    if (size < reach.size) reach.stride = factor, reach.after = factor - 1;
    return reach;
  }
  return std::nullopt;
}

MaybeReach through_view(const Node& node, int axis) {
  const auto& view = node.attributes<View>();
  const int source = view.sources[axis];
  if (source == View::kRepeats) return Reach{};
  const bool is_intact =
      view.steps[axis] == 1 && node.input().shape[source] == node.output().shape[axis] &&
      std::count(view.sources, view.sources + node.output().shape.rank, source) == 1;
  return is_intact ? MaybeReach(along(node.input(), source)) : std::nullopt;
}

// Whether the node works on each position of the axis alone.
bool keeps_apart(const Node& node, int axis) {
  const Operator* const op = node.op;
  const Shape& shape = shape_of(node);
  if (op == &kConv) return axis != node.attributes<Conv>().channel_axis(shape);
  if (op == &kConcat) return axis != node.attributes<Concat>().axis;
  if (op == &kSoftmax) return axis != node.attributes<Softmax>().axis;
  if (op == &kLayerNormalization) return axis != shape.rank - 1;
  if (op == &kProgram)
    return std::ranges::all_of(node.outputs, [&](const Value& output) {
      return output.shape.rank == shape.rank && output.shape[axis] == shape[axis];
    });
  return op == &kMap || op == &kResample || op == &kReduce;
}

// Along one of the node's own axes, which is longer than 1 unless the node has a window.
MaybeReach reach_of(const Node& node, int input, int axis) {
  const Value& value = node.input(input);
  if (node.op == &kView) return through_view(node, axis);
  if (is_reshape(node)) return through_reshape(node, axis);
  if (has_window(node) && input == 0) return through_window(node, axis);
  if (node.op == &kResample && axis == node.attributes<Resample>().axis) return through_rule(node);
  if (!has_window(node) && !keeps_apart(node, axis)) return std::nullopt;
  if (node.op == &kConv && input == Conv::kW) return Reach{};
  if (node.op == &kReduce && input == 0 && value.shape[axis] != node.output().shape[axis]) {
    // Of each part of a row.
    const auto parts = static_cast<Index>(node.output().shape[axis]);
    Reach reach = along(value, axis);
    reach.stride = reach.size, reach.divisor = parts, reach.before = parts - 1,
    reach.after = reach.size - parts;
    return reach;
  }
  return broadcast(value, shape_of(node), axis);
}

bool describe_cut(const Node& node, int cut, Member& member) {
  const int axis = node.output().image_axis(cut);
  if (axis == kNoAxis || (shape_of(node)[axis] == 1 && !has_window(node))) return true;
  member.size[cut] = static_cast<Index>(shape_of(node)[axis]);
  for (Operand& output : member.outputs()) output.reach[cut] = {axis, member.size[cut]};
  for (int i = 0; Operand & input : member.inputs()) {
    const MaybeReach reach = node.has_input(i) ? reach_of(node, i, axis) : Reach{};
    if (!reach) return false;
    input.reach[cut] = *reach;
    ++i;
  }
  if (is_reshape(node)) member.granule[cut] = member.operands[0].reach[cut].divisor;
  return true;
}

}  // namespace

void find_image_axes(const Node& node) {
  const Shape& shape = shape_of(node);
  const Value* leader = nullptr;
  for (const Use& use : node.inputs) {
    if (use.value != nullptr && use.value->shape.rank == shape.rank && !has_window(node) &&
        (leader == nullptr ||
         (node.op != &kConv && use.value->shape.elements() > leader->shape.elements())))
      leader = use.value;
  }
  for (int cut = 0; cut < kCuts; ++cut) {
    int found = (leader != nullptr ? *leader : node.output()).image_axis(cut);
    if (node.op == &kView || is_reshape(node)) {
      const auto comes_from_cut = [&](int axis) {
        const int source =
            shape[axis] > 1 ? reach_of(node, 0, axis).value_or(Reach{}).axis : kNoAxis;
        return source != kNoAxis && source == node.input().image_axis(cut);
      };
      for (found = shape.rank - 1; found >= 0 && !comes_from_cut(found);) --found;
    }
    for (Value& output : node.outputs)
      output.image_axes[cut] = static_cast<std::int8_t>(found < shape.rank ? found : kNoAxis);
  }
}

bool sums_image(const Node& node) {
  if (node.op != &kReduce) return false;
  const auto is_summed = [&](int cut) {
    return size_along(node.input(), cut) > 1 && size_along(node.output(), cut) == 1;
  };
  return is_summed(kRows) && is_summed(kColumns);
}

unsigned describe(Builder& builder, Node& node, Member& member) {
  const std::size_t count = node.inputs.size() + node.outputs.size();
  auto* const operands = builder.make<Operand>(static_cast<std::int64_t>(count));
  if (operands == nullptr) return 0;
  member = {.node = &node, .attributes = node.attribute_memory, .operands = {operands, count}};
  for (std::size_t i = 0; i < count; ++i) {
    if (operand_of(node, i) != nullptr && operand_of(node, i)->shape.elements() == 0) return 0;
  }
  unsigned cuts = 0;
  for (int cut = 0; cut < kCuts; ++cut) {
    // A reshape that mixes a cut with other axes had better stay a view of a whole tensor.
    if (describe_cut(node, cut, member) && (!is_reshape(node) || follows(member, 0, cut)))
      cuts |= 1U << cut;
  }
  return cuts;
}

bool follows(const Member& member, std::size_t input, int cut) {
  const Value& value = *member.node->inputs[input].value;
  const int axis = member.operands[input].reach[cut].axis;
  return axis != kNoAxis ? axis == value.image_axis(cut) ||
                               (value.shape[axis] == 1 && size_along(value, cut) == 1)
                         : member.size[cut] == 1 && size_along(value, cut) == 1;
}

}  // namespace specconv::passes
