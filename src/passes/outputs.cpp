#include "passes/outputs.hpp"

#include "ops/tensors.hpp"

namespace specconv::passes {

using namespace ops;

// In training, the backward pass may read a result after the caller has changed its own copy. There
// only the gradients of convolutions, which are the large ones, are written in place.
void lay_out_into_outputs(Builder& builder) {
  Graph& graph = builder.graph();
  for (const Use& use : graph.outputs()) {
    if (!builder.is_training()) want_fastest(*use.value, fastest_axis(*use.value));
  }
  lay_out(graph);
  for (const Use& use : graph.outputs()) {
    const Value &output = *use.value, &source = output.producer->input();
    Value& owner = *source.place.owner;
    const bool may_leave_arena = builder.is_training()
                                     ? written_by(kConvGradient, owner) != nullptr
                                     : owner.producer != nullptr && !owner.producer->overlaps;
    if (may_leave_arena && owner.place.is_in_arena() && owner.type == output.type &&
        source.place.offset == 0 && owner.shape.elements() == output.shape.elements() &&
        have_same_strides(source, output)) {
      owner.place.output = output.place.output;
      owner.place.start = output.place.start;
    }
  }
}

}  // namespace specconv::passes
