// A plan: a sweep for each pass. Both gradients come from one sweep where that is cheaper.
#pragma once

#include "conv/planning/planner.hpp"

namespace specconv::conv {

// What a plan for a GPU does in place of the sweeps below. Its arguments have been checked.
struct Device {
  sc_status (*run)(const sc_conv_plan& plan, sc_passes passes, const sc_conv_tensors& tensors,
                   const sc_context& context, sc_error* error);
  void (*describe)(const sc_conv_plan& plan, sc_passes pass, sc_conv_pass_info& info);
  void (*destroy)(sc_conv_plan* plan);
};

// All of a plan but its sweeps, which are most of its bytes.
struct PlanBasis {
  Problem problem;
  sc_machine machine;
  sc_passes passes;
  sc_passes result_pass;   // the one that an epilogue is for
  sc_algorithm algorithm;  // as asked for
  bool shares_gradients;   // then their two sweeps are the same
  NarrowTables narrow;
  std::size_t workspace_bytes;
  const Device* device;  // null for the CPU

  // An empty batch has no sweeps.
  bool has_sweep(sc_passes pass) const { return (passes & pass) != 0 && problem.batch > 0; }
  // Whether it has narrow tensors or kernels, so that its sweeps go through conv/reduced.
  bool is_reduced() const { return narrow.types() != 0 || problem.has_narrow_tensors(); }
};

// A plan whose sweeps may lie anywhere. Those of passes that it lacks are never read.
struct PlanView {
  const PlanBasis& basis;
  const SweepPlan &forward, &input_grad, &weight_grad;
};

}  // namespace specconv::conv

struct sc_conv_plan : specconv::conv::PlanBasis {
  specconv::conv::AnySweepPlan forward;
  specconv::conv::AnySweepPlan input_grad;
  specconv::conv::AnySweepPlan weight_grad;

  operator specconv::conv::PlanView() const { return {*this, *forward, *input_grad, *weight_grad}; }

  // For a pass that has one.
  const specconv::conv::SweepPlan& sweep_of(sc_passes pass) const {
    return *(pass == SC_PASS_FORWARD      ? forward
             : pass == SC_PASS_INPUT_GRAD ? input_grad
                                          : weight_grad);
  }
};

namespace specconv::conv {

// The part of a plan that is the same for every device: the checked problem and options.
sc_status begin_plan(const sc_conv_problem* problem, const sc_conv_options* options,
                     sc_conv_options& chosen, sc_conv_plan& plan, sc_error* error);

// `types` is null, or gives each tensor of a float32 problem a type of its own.
sc_status make_plan(const sc_conv_problem* problem, const sc_conv_options* options, Judge judge,
                    sc_conv_plan& plan, sc_error* error, const TensorTypes* types = nullptr);

// What one of the plan's sweeps needs of a workspace that may have any alignment.
Index workspace_bytes_of(const sc_conv_plan& plan, const SweepPlan& sweep);

}  // namespace specconv::conv
