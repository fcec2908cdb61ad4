// Turns layers that lie between dequantising and quantising into their integer forms. What has none
// stays as it is, in float32.
#include <algorithm>
#include <utility>

#include "base/scalar.hpp"
#include "ops/primitives/loops.hpp"
#include "ops/quantized.hpp"
#include "ops/typed.hpp"
#include "passes/fusion/fusion.hpp"

namespace specconv::passes {
namespace {

using kernels::flip_of;

bool dequantizes(const Node& node) {
  return node.op == &kDequantize || node.op == &kDequantizeWeights;
}

Node* dequantizer_of(const Value& value) {
  return value.producer != nullptr && dequantizes(*value.producer) ? value.producer : nullptr;
}

bool has_one_scale(const Node& node) {
  return node.input(kScale).shape.rank == 0 && node.input(kZero).shape.rank == 0;
}

// Whether a node that quantises or dequantises has one positive scale, which is known now.
bool read_steps(const Node* node, Steps& steps) {
  double scale = 0, zero = 0;
  if (node == nullptr || !has_one_scale(*node) || !is_uniform(node->input(kScale), scale) ||
      !is_uniform(node->input(kZero), zero))
    return false;
  steps = {static_cast<float>(scale), static_cast<int>(zero)};
  return scale > 0 && is_finite(scale);
}

bool is_clip(Function function) {
  return function.kind == Unary::kClip && has_epilogue_for(function);
}

// Of a result of this type, which meets a clip or no function before it is rounded.
Rounding rounding_of(Steps steps, sc_element_type type, Function clip) {
  Rounding rounding{steps};
  if (is_byte(type)) {
    rounding.low = static_cast<float>(-flip_of(type) - steps.zero);
    rounding.high = rounding.low + 255;
  }
  const auto bound = [=](double real) {
    return clamped(static_cast<float>(real) / steps.scale, rounding.low, rounding.high);
  };
  return is_clip(clip) ? Rounding{steps, bound(clip.alpha), bound(clip.beta)} : rounding;
}

// Just before `place`, unless it folds.
Value& insert(Builder& builder, const Layer& layer, std::span<Value* const> inputs, Node& place) {
  builder.set_label(layer.label);
  const auto is_known = [](const Value* input) { return input == nullptr || input->is_constant(); };
  if (layer.op.can_fold && std::ranges::all_of(inputs, is_known))
    return builder.move(layer.op, inputs, layer.attributes, layer.shape, layer.type);
  Value* const result = insert_node(builder, layer, inputs, place);
  return result != nullptr ? *result : builder.nothing();
}

Value& insert(Builder& builder, const Layer& layer, std::initializer_list<Value*> inputs,
              Node& place) {
  return insert(builder, layer, std::span(inputs.begin(), inputs.size()), place);
}

void replace(Builder& builder, Node& node, Value& result) {
  if (!builder.ok()) return;
  Graph::redirect(node.output(), result);
  builder.graph().remove(node);
}

// The product reads unsigned bytes where they lie, and signed ones from a copy.
void make_unsigned(Builder& builder, Node& node) {
  Steps steps;
  if (node.op != &kQuantize || node.output().type != SC_ELEMENT_INT8 || !read_steps(&node, steps))
    return;
  Value& bytes = node.output();
  for (const Use* use = bytes.readers; use != nullptr; use = use->next) {
    Steps own;
    if (!dequantizes(*use->reader) || !read_steps(use->reader, own) || own.zero != steps.zero)
      return;
  }
  Value* const zero = &builder.scalar(steps.zero + 128, bytes.type = SC_ELEMENT_UINT8);
  Graph::connect(node.inputs[kZero], zero);
  for (const Use* use = bytes.readers; use != nullptr; use = use->next)
    Graph::connect(use->reader->inputs[kZero], zero);
}

// A small device would pay for it in flash, and gain nothing without vectors.
bool pools_bytes(const Node& node) {
  return kHasVectors && node.op == &kPool && node.attributes<Pooling>().takes_maximum &&
         node.attributes<Pooling>().window.lane_axis == 1;
}

Value& pool_bytes(Builder& builder, Node& pool, Value& bytes) {
  const Layer layer{kHasVectors ? kBytePool : kPool, pool.attribute_memory, pool.label,
                    pool.output().shape, bytes.type};
  return insert(builder, layer, {&bytes}, pool);
}

// MaxPool takes bytes by way of float32.
void skip_casts(Builder& builder, Node& node) {
  const auto is_cast = [](const Node* cast) {
    return cast != nullptr && cast->op == &kExactMap && cast->attributes<Exact>() == Exact::kCast;
  };
  Node* const pool = is_cast(&node) ? node.input().producer : nullptr;
  if (pool == nullptr || !pools_bytes(*pool) || !is_cast(pool->input().producer)) return;
  Value& bytes = pool->input().producer->input();
  if (is_byte(bytes.type) && bytes.type == node.output().type)
    replace(builder, node, pool_bytes(builder, *pool, bytes));
}

// What only moves or picks elements does so on the bytes.
void dequantize_last(Builder& builder, Node& node) {
  const bool moves = node.op == &kView || node.op == &kReshape ||
                     (node.op == &kResample && !node.attributes<Resample>().weighs);
  const Node* const source = moves || pools_bytes(node) ? dequantizer_of(node.input()) : nullptr;
  Steps steps;
  if (source == nullptr || (!moves && !read_steps(source, steps))) return;
  Value* inputs[] = {&source->input(kData), &source->input(kScale), &source->input(kZero)};
  const auto move = [&](Value& value) {
    return &insert(builder, Layer::like(node, value.type), {&value}, node);
  };
  if (!has_one_scale(*source)) {
    // As when Gemm transposes its weights.
    if (node.op != &kView || !inputs[kScale]->is_constant() || !inputs[kZero]->is_constant())
      return;
    for (const int i : {kScale, kZero})
      inputs[i] = move(expand(builder, *inputs[i], node.input().shape));
  }
  inputs[kData] = moves ? move(*inputs[kData]) : &pool_bytes(builder, node, *inputs[kData]);
  const Layer layer{*source->op, nullptr, source->label, node.output().shape, SC_ELEMENT_FLOAT32};
  replace(builder, node, insert(builder, layer, inputs, node));
}

// Each part of a concatenation is quantised alone. Padding nests them, an axis at a time.
void quantize_parts(Builder& builder, Node& node, int depth) {
  if (node.op != &kQuantize || !has_one_scale(node) || !node.input().has_one_reader() || depth == 0)
    return;
  Node* const concat = written_by(kConcat, node.input());
  if (concat == nullptr) return;
  const std::size_t count = concat->inputs.size();
  auto** const parts = builder.make<Value*>(static_cast<std::int64_t>(count));
  const sc_element_type type = node.output().type;
  for (std::size_t i = 0; i < count && builder.ok(); ++i) {
    Value& part = *concat->inputs[i].value;
    parts[i] = &insert(builder, {kQuantize, nullptr, node.label, part.shape, type},
                       {&part, &node.input(kScale), &node.input(kZero)}, node);
  }
  if (!builder.ok()) return;
  replace(builder, node, insert(builder, Layer::like(*concat, type), {parts, count}, node));
  if (builder.ok()) builder.graph().remove(*concat);
  for (std::size_t i = 0; i < count && builder.ok(); ++i) {
    if (parts[i]->producer != nullptr) quantize_parts(builder, *parts[i]->producer, depth - 1);
  }
}

// Whether it broadcasts against the shape with numbers that differ only along the axis.
bool varies_only_along(const Value& numbers, const Shape& shape, int axis) {
  bool all = true;
  for (int own = 0; own < numbers.shape.rank; ++own) {
    all &= own + shape.rank - numbers.shape.rank == axis || numbers.shape[own] == 1 ||
           (numbers.is_constant() && numbers.place.strides[own] == 0);
  }
  return all;
}

bool has_integer_form(const Node& node) {
  // More terms could overflow 32 bits, where the file means real numbers.
  constexpr std::int64_t kMostTerms = 1 << 15;
  const auto& conv = node.attributes<Conv>();
  const Node *const x = dequantizer_of(node.input(Conv::kX)), *const w = dequantizer_of(
                                                                  node.input(Conv::kW));
  if (x == nullptr || w == nullptr || !has_one_scale(*x) || conv.window.lane_axis != 1)
    return false;
  const Shape& weights = w->output().shape;
  const int columns = conv.kind == Conv::Kind::kTransposed ? 1 : 0;
  bool fits = weights.elements() <= kMostTerms * weights[columns] &&
              varies_only_along(w->input(kScale), weights, columns) &&
              varies_only_along(w->input(kZero), weights, columns);
  for (int a = 0; conv.kind == Conv::Kind::kTransposed && a < conv.window.rank; ++a) {
    const Window::Axis& axis = conv.window.axis[a];
    fits &= conv.groups == 1 && axis.taps == axis.stride && axis.reach() == axis.taps &&
            axis.before == 0 && node.output().shape[2 + a] == x->output().shape[2 + a] * axis.taps;
  }
  return fits;
}

// The integer epilogue has a bias and a clip, so it takes over no other formula.
void join_bias_or_clip(Builder& builder, Node& node) {
  const Node* const conv = node.op == &kMap ? written_by(kConv, node.input()) : nullptr;
  if (conv == nullptr || !has_integer_form(*conv) || node.has_input(kC)) return;
  const auto& [binary, function] = node.attributes<Formula>();
  const Shape& shape = conv->output().shape;
  const bool adds_bias =
      binary == Binary::kAdd && function.kind == Unary::kNone &&
      varies_only_along(node.input(kB), shape, conv->attributes<Conv>().channel_axis(shape));
  if (adds_bias || (binary == Binary::kNone && is_clip(function))) join_epilogue(builder, node);
}

void convolve_integers(Builder& builder, Node& node) {
  if (node.op != &kConv || !has_integer_form(node)) return;
  const Node &x = *node.input(Conv::kX).producer, &w = *node.input(Conv::kW).producer;
  Node* last = node.output().has_one_reader() ? node.output().readers->reader : nullptr;
  Steps steps;
  if (last == nullptr || last->op != &kQuantize || !read_steps(last, steps))
    last = &node, steps = {};
  const sc_element_type type = last->output().type;
  IntegerConv attributes{node.attributes<Conv>()};
  attributes.rounding = rounding_of(steps, type, std::exchange(attributes.conv.function, {}));
  Value& y = insert(builder, {kIntegerConv, &attributes, node.label, node.output().shape, type},
                    {&x.input(kData), &w.input(kData), &x.input(kZero), &w.input(kZero),
                     &x.input(kScale), &w.input(kScale), node.inputs[Conv::kBias].value},
                    node);
  replace(builder, *last, y);
}

// Formulas of one tensor of bytes, and of single numbers. They have only 256 results.
class Table {
 public:
  explicit Table(Builder& builder) : builder_(builder) {}

  bool can_give(const Value& value, int depth = 6) {
    double number = 0;
    if (is_uniform(value, number)) return true;
    if (Steps steps; read_steps(dequantizer_of(value), steps)) {
      Value& bytes = value.producer->input();
      const Node* const earlier = written_by(kLookUp, bytes);
      Value* const own = earlier != nullptr ? &earlier->input() : &bytes;
      if (source == nullptr) source = own;
      return source == own;
    }
    const Node* const node = depth > 0 ? written_by(kMap, value) : nullptr;
    return node != nullptr && std::ranges::all_of(node->inputs, [&](const Use& use) {
             return use.value == nullptr || can_give(*use.value, depth - 1);
           });
  }

  // The same node, folded, for each pattern of the source's bits.
  Value& entries_of(const Node& node) {
    Value* inputs[3] = {};
    for (int i = 0; i < 3; ++i) {
      if (!node.has_input(i)) continue;
      const Value& input = node.input(i);
      double number = 0;
      inputs[i] = &input == source                 ? &every_byte()
                  : is_uniform(input, number)      ? &builder_.scalar(number, input.type)
                  : input.producer->op == &kLookUp ? &input.producer->input(kB)
                                                   : &entries_of(*input.producer);
    }
    return builder_.move(dequantizes(node) ? kDequantize : *node.op, inputs, node.attribute_memory,
                         {kEntries}, node.output().type);
  }

  Value* source = nullptr;

 private:
  static constexpr std::int64_t kEntries = 256;

  Value& every_byte() {
    const int flip = flip_of(source->type);
    return builder_.tabulate(source->type, {kEntries},
                             [=](std::int64_t i) { return (i ^ flip) - flip; });
  }

  Builder& builder_;
};

void look_up_results(Builder& builder, Node& node) {
  Steps steps, earlier;
  if (node.op != &kQuantize || !read_steps(&node, steps)) return;
  const Node* const inner = node.input().producer;
  if (read_steps(dequantizer_of(node.input()), earlier) && earlier == steps &&
      inner->input().type == node.output().type)
    return replace(builder, node, inner->input());
  Table table(builder);
  if (!table.can_give(node.input()) || table.source == nullptr ||
      table.source->shape != node.output().shape)
    return;
  Value& entries = table.entries_of(node);
  const Label& label = dequantizes(*inner) ? node.label : inner->label;
  replace(builder, node,
          insert(builder, {kLookUp, nullptr, label, node.output().shape, node.output().type},
                 {table.source, &entries}, node));
}

void join_table(Builder& builder, Node& node) {
  Node* const conv = node.op == &kLookUp ? written_by(kIntegerConv, node.input()) : nullptr;
  if (conv == nullptr || conv->has_input(IntegerConv::kTable) || !node.input().has_one_reader() ||
      node.input().type != node.output().type)
    return;
  Graph::connect(conv->inputs[IntegerConv::kTable], &node.input(kB));
  conv->label.work = builder.join(conv->label.work, node.label.work);
  replace(builder, node, conv->output());
}

void combine_bytes(Builder& builder, Node& node) {
  Steps steps;
  if (node.op != &kQuantize || !read_steps(&node, steps)) return;
  const Node* inner = written_by(kMap, node.input());
  Function clip;
  if (inner != nullptr && !inner->has_input(kB) && is_clip(inner->attributes<Formula>().function)) {
    clip = inner->attributes<Formula>().function;
    inner = inner->has_input(kC) ? nullptr : written_by(kMap, inner->input());
  }
  if (inner == nullptr || !inner->has_input(kB) || inner->has_input(kC)) return;
  const auto& [binary, function] = inner->attributes<Formula>();
  const Node *const a = dequantizer_of(inner->input(kA)), *const b =
                                                              dequantizer_of(inner->input(kB));
  ByteFormula formula{binary == Binary::kMul, {}, {}, rounding_of(steps, node.output().type, clip)};
  if ((binary != Binary::kAdd && binary != Binary::kSub && binary != Binary::kMul) ||
      function.kind != Unary::kNone || !read_steps(a, formula.a) || !read_steps(b, formula.b))
    return;
  if (binary == Binary::kSub) formula.b.scale = -formula.b.scale;
  replace(builder, node,
          insert(builder,
                 {kByteFormula, &formula, inner->label, node.output().shape, node.output().type},
                 {&a->input(), &b->input()}, node));
}

}  // namespace

void fuse_integers(Builder& builder) {
  if (builder.is_training()) return;
  apply_in_order(
      builder, {make_unsigned, skip_casts, dequantize_last,
                [](Builder& own, Node& node) { quantize_parts(own, node, kMaxRank); },
                join_bias_or_clip, convolve_integers, look_up_results, join_table, combine_bytes});
}

}  // namespace specconv::passes
