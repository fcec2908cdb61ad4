#include "passes/gradients/gradients.hpp"

#include "ops/primitives/typed.hpp"
#include "passes/gradients/backward.hpp"

namespace specconv::passes {
namespace {

void differentiate(Backward& backward, const Node& node) {
  constexpr struct {
    const Operator* op;
    void (*rule)(Backward&, const Node&, Value&);
  } kRules[] = {{&kMap, differentiate_map},
                {&kReduce, differentiate_reduce},
                {&kView, differentiate_view},
                {&kReshape, differentiate_reshape},
                {&kConcat, differentiate_concat},
                {&kResample, differentiate_resample},
                {&kDropout, differentiate_dropout},
                {&kPool, differentiate_pool},
                {&kConv, differentiate_conv},
                {&kExactMap, differentiate_exact_map},
                {&kScan, differentiate_scan},
                {&kGather, differentiate_gather},
                {&kScatter, differentiate_scatter},
                {&kMatrixProducts, differentiate_products},
                {&kLayerNormalization, differentiate_normalization}};
  Builder& builder = backward.builder;
  builder.set_label(node.label);
  Value* const gradient = backward.gradient_of(node.output());
  if (gradient == nullptr) return;
  for (const auto& [op, rule] : kRules) {
    if (op == node.op) return rule(backward, node, *gradient);
  }
  backward.refuse();
}

}  // namespace

void add_backward_pass(Builder& builder, bool writes_zeros) {
  Graph& graph = builder.graph();
  const std::span<Use> results = graph.outputs();
  graph.reopen();
  builder.start_backward();
  const Node* node = &graph.last();
  Backward backward(builder);
  for (const Use& use : results) {
    Value& result = *use.value;
    if (result.gradient_array < 0) continue;
    backward.give(result, builder.add_input(builder.real_type(), result.shape,
                                            result.gradient_array, result.place.start));
  }
  for (; node->previous != nullptr && builder.ok(); node = node->previous)
    differentiate(backward, *node);
  for (Value* input = graph.first_input(); input != nullptr && builder.ok();
       input = input->next_end) {
    if (input->gradient_array < 0) continue;
    builder.set_label({"", -1, "Output"});
    Value* gradient = backward.gradient_of(*input);
    if (gradient == nullptr)
      gradient = &expand(builder, builder.scalar(0), writes_zeros ? input->shape : Shape{0});
    builder.add_output(*gradient, input->gradient_array, input->place.start);
  }
  builder.finish();
}

}  // namespace specconv::passes
