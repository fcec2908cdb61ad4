#include "infer/gradients/gradients.hpp"

#include "infer/gradients/sweep.hpp"

namespace specconv::infer {
namespace {

void differentiate(Sweep& sweep, const Node& node) {
  using namespace strided;
  constexpr struct {
    const Operator* op;
    void (*rule)(Sweep&, const Node&, Value&);
  } kRules[] = {{&kMap, differentiate_map},       {&kReduce, differentiate_reduce},
                {&kView, differentiate_view},     {&kReshape, differentiate_reshape},
                {&kConcat, differentiate_concat}, {&kResample, differentiate_resample},
                {&kPool, differentiate_pool},     {&kConv, differentiate_conv}};
  Builder& builder = sweep.builder;
  builder.set_label({node.label.name, -1, node.label.work});
  Value* const gradient = sweep.gradient_of(node.output());
  if (gradient == nullptr) return;
  for (const auto& [op, rule] : kRules) {
    if (op == node.op) return rule(sweep, node, *gradient);
  }
  builder.refuse(SC_UNSUPPORTED) << "has no gradient";
}

}  // namespace

void add_backward_pass(Builder& builder, const std::uint8_t* wants_gradient) {
  Graph& graph = builder.graph();
  const std::span<Use> results = graph.outputs();
  const std::size_t input_count = graph.inputs().size() - results.size();
  auto** const outputs = builder.make<Value*>(std::ssize(graph.inputs()));
  graph.reopen();
  builder.start_backward();
  const Node* node = &graph.last();
  Sweep sweep(builder, wants_gradient, input_count);

  std::size_t count = 0;
  for (; count < results.size() && builder.ok(); ++count) {
    Value &result = *results[count].value, &gradient = graph.inputs()[input_count + count];
    outputs[count] = &result;
    gradient.shape = result.shape;
    gradient.place.strides = result.place.strides;
    sweep.give(result, gradient);
  }
  for (; node->previous != nullptr && builder.ok(); node = node->previous)
    differentiate(sweep, *node);
  for (Value& input : graph.inputs().first(input_count)) {
    if (!builder.ok() || !sweep.wants(&input)) continue;
    builder.set_label({"", -1, "Output"});
    Value* const gradient = sweep.gradient_of(input);
    Value& written = gradient != nullptr ? *gradient : expand(builder, builder.scalar(0), {0});
    outputs[count] = &builder.write_output(written, static_cast<int>(count));
    ++count;
  }
  if (Pool* pool = builder.reserve(Graph::room_for_ends(0, count)))
    graph.finish(*pool, {outputs, count});
}

void write_gradients_in_place(Graph& graph) {
  for (const Use& use : graph.outputs()) {
    const Value &output = *use.value, &source = output.producer->input();
    Value& owner = *source.place.owner;
    if (written_by(strided::kConvGradient, owner) != nullptr && owner.place.is_in_arena() &&
        !owner.is_narrow && source.place.offset == 0 &&
        owner.shape.elements() == output.shape.elements() && have_same_strides(source, output)) {
      owner.place.output = output.place.output;
    }
  }
}

}  // namespace specconv::infer
