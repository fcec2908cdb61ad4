#include "conv/pieces.hpp"

#include <initializer_list>
#include <utility>

namespace specconv::conv {

bool resize_to(const sc_conv_problem& piece, Problem& problem) {
  bool differs = false;
  const auto set = [&](Index& size, std::int64_t value) {
    differs |= std::exchange(size, static_cast<Index>(value)) != value;
  };
  set(problem.batch, piece.input_shape[0]);
  for (int given = 0, a = kAxes - problem.rank; a < kAxes; ++given, ++a) {
    Axis& axis = problem.axis[a];
    set(axis.input, piece.input_shape[2 + given]);
    set(axis.padding, piece.padding_before[given]);
    const std::int64_t padded = axis.padding + axis.input + piece.padding_after[given];
    set(axis.output, (padded - (axis.taps - 1) * axis.dilation - 1) / axis.stride + 1);
  }
  const auto resize = [&](std::initializer_list<TensorLayout*> tensors, Index Axis::*side) {
    for (TensorLayout* tensor : tensors) {
      tensor->size[0] = problem.batch;
      for (int a = 0; a < kAxes; ++a) tensor->size[2 + a] = problem.axis[a].*side;
    }
  };
  resize({&problem.input, &problem.input_grad}, &Axis::input);
  resize({&problem.output, &problem.output_grad}, &Axis::output);
  return differs;
}

void refit(const Problem& piece, SweepPlan& plan) {
  Request& request = plan.request;
  // A plan that copies its tensors takes the batch in equal runs.
  Index samples = lesser(request.sweep.batch, piece.batch);
  while (piece.batch % samples != 0) --samples;
  request.sweep = make_sweep(piece, request.sweep.direction, &request.sweep);
  request.sweep.batch = samples;
  const bool is_forward = request.sweep.is_forward();
  for (TensorLayout* tensor : {&request.source, &request.destination, &request.cotangent}) {
    const TensorLayout& like =
        (tensor == &request.source) == is_forward ? piece.input : piece.output;
    tensor->size[0] = samples;
    for (int a = 2; a < kTensorAxes; ++a) tensor->size[a] = like.size[a];
  }
  plan.solver->refit(plan);
}

}  // namespace specconv::conv
