#include "engine/edition.hpp"

#include "kernels/narrow.hpp"
#include "ops/primitives/convolver.hpp"
#include "passes/fusion/fusion.hpp"
#include "passes/gradients/gradients.hpp"
#include "passes/groups/groups.hpp"
#include "passes/outputs.hpp"
#include "passes/precision.hpp"

namespace specconv::engine {
namespace {

using namespace passes;

sc_status equip_fully(Parts, Heap&, Target& target, sc_error*) {
  target.kernels = &kernels::strided_kernels_for(target.type, target.machine.isa);
  target.float32_kernels = &kernels::strided_kernels_for(SC_ELEMENT_FLOAT32, target.machine.isa);
  target.bfloat16_kernels = kernels::narrow_kernels_for(target.machine);
  if (target.bfloat16_kernels == nullptr && target.precision != SC_PRECISION_INT16)
    target.precision = SC_PRECISION_FULL;
  target.convolver = &kWholeConvolver;
  target.toolkit = &conv::kWholeToolkit;
  return SC_OK;
}

void optimize_fully(Builder& builder, bool writes_zeros) {
  fuse_layers(builder);
  if (builder.ok() && builder.is_training()) add_backward_pass(builder, writes_zeros);
  if (builder.ok()) fuse_passes(builder);
  if (builder.ok() && builder.target().precision == SC_PRECISION_BFLOAT16)
    narrow_activations(builder);
  const bool forms_bands = builder.target().may_form_bands && !builder.is_training();
  if (builder.ok() && forms_bands) choose_bands(builder);
  if (!builder.ok()) return;
  lay_out_into_outputs(builder);
  if (forms_bands) form_bands(builder);
  if (builder.is_training()) form_micro_batches(builder);
}

void list_steps(Builder& builder, Plan& plan) {
  std::size_t count = 0;
  for (const Node& node : plan.graph) count += has_work(node) ? 1 : 0;
  Node** const steps = builder.make<Node*>(static_cast<std::int64_t>(count));
  if (steps == nullptr) return;
  for (Node& node : plan.graph) {
    if (!has_work(node)) continue;
    steps[plan.steps.size()] = &node;
    plan.steps = {steps, plan.steps.size() + 1};
    if (!builder.is_backward(node)) ++plan.forward_steps;
  }
}

}  // namespace

Edition whole_edition(Parts layers) {
  return {layers, onnx::kWholeVocabulary,         equip_fully,  optimize_fully,
          0,      2 * kWholeConvolver.plan_bytes, fuse_integers};
}

sc_status finish_plan(const Edition& edition, Builder& builder, Heap& heap, Plan& plan,
                      bool writes_zeros, sc_error* error) {
  builder.finish();
  if (builder.ok() && builder.is_quantized) edition.fuse_integers(builder);
  if (builder.ok()) edition.optimize(builder, writes_zeros);
  if (builder.ok()) list_steps(builder, plan);
  SPECCONV_TRY(builder.status());
  return plan_nodes(plan, heap, error);
}

}  // namespace specconv::engine
