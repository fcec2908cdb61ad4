#include "support/runner.hpp"

#include <gtest/gtest.h>

#include <cstdlib>
#include <deque>
#include <specconv/specconv.hpp>

#include "support/crash_note.hpp"

namespace conv_test {
namespace {

void run_backwards(void* pool, std::int32_t count, sc_task task, void* argument) {
  bool& running = *static_cast<bool*>(pool);
  if (running) ADD_FAILURE() << "calls of parallel_for nest";
  running = true;
  for (std::int32_t i = count - 1; i >= 0; --i) task(argument, i);
  running = false;
}

// The memory of one call.
class Call {
 public:
  Call(const CaseSpec& spec, std::uint64_t variant)
      : spec_(spec),
        random_(spec.seed + (variant << 32)),
        poison_((spec.seed + variant) % 2 == 0 ? kNanPoison : kFinitePoison),
        omit_unused_(random_.one_in(2)) {}

  const void* source(const Arrangement& arrangement, const Values& values, sc_passes readers) {
    if (values.empty() || omitted(readers)) return nullptr;
    Tensor& tensor = add(arrangement);
    tensor.fill(values);
    return tensor.origin();
  }

  void* target(const Arrangement& arrangement, sc_passes writer) {
    if (omitted(writer)) return nullptr;
    return (targets_[writer] = &add(arrangement))->origin();
  }

  // One byte past a cache line leaves the least room after aligning.
  Placement any_alignment() {
    return {poison_, random_.one_in(4), random_.pick({0, 1, 1, 37, 63})};
  }

  Results results(const std::string& line) const {
    Results results;
    for (const auto& [pass, tensor] : targets_) {
      EXPECT_TRUE(tensor->gaps_and_guards_intact())
          << "wrote outside " << pass_name(pass) << " in " << line;
      if ((spec_.passes & pass) != 0) {
        results[pass] = tensor->values();
      } else {
        EXPECT_TRUE(tensor->untouched()) << "wrote " << pass_name(pass) << " unasked in " << line;
      }
    }
    return results;
  }

 private:
  bool omitted(sc_passes users) const { return omit_unused_ && (spec_.passes & users) == 0; }

  Tensor& add(const Arrangement& arrangement) {
    return tensors_.emplace_back(arrangement, spec_.dtype, Placement{poison_, random_.one_in(3)});
  }

  const CaseSpec& spec_;
  Random random_;
  std::byte poison_;
  bool omit_unused_;
  std::deque<Tensor> tensors_;
  std::map<sc_passes, const Tensor*> targets_;
};

sc_conv_tensors place_tensors(const CaseSpec& spec, const Operands& operands, Call& call) {
  const auto arranged = arrange_tensors(spec);
  const Arrangement in_channels = {{spec.shape.in_channels}, {1}};
  const Arrangement out_channels = {{spec.shape.out_channels}, {1}};
  const sc_passes weight_readers =
      spec.prepared ? SC_PASS_ALL : SC_PASS_FORWARD | SC_PASS_INPUT_GRAD;
  sc_conv_tensors tensors = SC_CONV_TENSORS_INIT;
  tensors.input =
      call.source(arranged[kInput], operands.input, SC_PASS_FORWARD | SC_PASS_WEIGHT_GRAD);
  tensors.weight = call.source(arranged[kWeight], operands.weight, weight_readers);
  tensors.bias = call.source(out_channels, operands.bias, SC_PASS_FORWARD);
  tensors.output_grad =
      call.source(arranged[kOutputGrad], operands.output_grad, SC_PASS_ALL & ~SC_PASS_FORWARD);
  tensors.input_grad_bias = call.source(in_channels, operands.input_grad_bias, SC_PASS_INPUT_GRAD);
  tensors.output = call.target(arranged[kOutput], SC_PASS_FORWARD);
  tensors.input_grad = call.target(arranged[kInputGrad], SC_PASS_INPUT_GRAD);
  tensors.weight_grad = call.target(arranged[kWeightGrad], SC_PASS_WEIGHT_GRAD);
  tensors.bias_grad = call.target(out_channels, SC_PASS_BIAS_GRAD);
  return tensors;
}

}  // namespace

std::vector<sc_isa> isas_to_test() {
  if (!device().is_cpu) return {SC_ISA_BASELINE};
  if (std::getenv("SPECCONV_ISA") != nullptr) return {specconv::host_machine().isa};
  std::vector<sc_isa> isas;
  for (sc_isa isa = SC_ISA_SCALAR; sc_isa_name(isa) != nullptr; ++isa) {
    if (sc_host_supports(isa) != 0) isas.push_back(isa);
  }
  return isas;
}

Runner::Runner(CaseSpec spec)
    : spec_(std::move(spec)),
      plan_memory_(sc_conv_plan_bytes(), {kNanPoison, false, static_cast<int>(spec_.seed % 3)}) {
  if (!spec_.isa) spec_.isa = isas_to_test().back();
  line_ = to_string(spec_);
  const CrashNote note(line_);

  // Fixed caches, not this CPU's, so that a case plans alike everywhere.
  sc_machine machine = SC_MACHINE_INIT;
  machine.isa = *spec_.isa;
  machine.features = spec_.features;
  machine.threads = spec_.threads;
  if (spec_.cache_bytes) {
    machine.l1_bytes = (*spec_.cache_bytes)[0];
    machine.l2_bytes = (*spec_.cache_bytes)[1];
    machine.l3_bytes = (*spec_.cache_bytes)[2];
  }
  sc_conv_options options = SC_CONV_OPTIONS_INIT;
  options.passes = spec_.planned_passes;
  options.algorithm = spec_.algorithm;
  options.workspace_cap_bytes = spec_.workspace_cap_bytes.value_or(options.workspace_cap_bytes);
  options.machine = &machine;
  options.flags = spec_.flags;
  const sc_conv_problem problem = make_problem(spec_);
  status_ = spec_.plan_maker(&problem, &options, plan_memory_.data(), plan_memory_.bytes(), &plan_,
                             &error_);
  EXPECT_TRUE(plan_memory_.guards_intact()) << "wrote outside the plan in " << line_;
  plan_memory_.make_read_only();
  if (status_ == SC_OK) {
    EXPECT_LE(sc_conv_workspace_bytes(plan_), options.workspace_cap_bytes) << line_;
  }
}

sc_conv_pass_info Runner::describe(sc_passes pass) const {
  sc_conv_pass_info info = SC_CONV_PASS_INFO_INIT;
  specconv::checked(sc_conv_describe, plan_, pass, &info);
  return info;
}

double Runner::bound(sc_passes pass) const {
  const bool plain_sum = pass == SC_PASS_BIAS_GRAD;
  if (spec_.dtype == SC_FLOAT32 && (spec_.flags & SC_CONV_ALLOW_INT16) != 0 && !plain_sum)
    return 1e-3;
  const bool rounds = spec_.dtype == SC_FLOAT32 && (spec_.flags & SC_CONV_ALLOW_BFLOAT16) != 0;
  return error_bound(rounds ? SC_BFLOAT16 : spec_.dtype,
                     plain_sum ? SC_ALGORITHM_DIRECT : describe(pass).algorithm);
}

Results Runner::run(const Operands& operands, std::uint64_t variant,
                    const Finishing* finishing) const {
  if (status_ != SC_OK) throw specconv::Error(status_, message() + " in " + line_);
  const CrashNote note(line_);
  Call call(spec_, variant);
  sc_conv_tensors tensors = place_tensors(spec_, operands, call);
  sc_conv_epilogue epilogue = SC_CONV_EPILOGUE_INIT;
  if (finishing != nullptr) {
    const bool is_transposed = (spec_.flags & SC_CONV_TRANSPOSED) != 0;
    const Arrangement result = arrange_tensors(spec_)[is_transposed ? kInputGrad : kOutput];
    epilogue = finishing->epilogue;
    epilogue.scale = call.source({{result.sizes[1]}, {1}}, finishing->scale, SC_PASS_ALL);
    epilogue.residual = call.source(result, finishing->residual, SC_PASS_ALL);
    tensors.epilogue = &epilogue;
  }

  // Kept between runs, since faulting its pages in would take most of the tests' time.
  thread_local GuardedBuffer workspace;
  bool in_parallel_for = false;
  const auto fresh_context = [&] {
    workspace.reset(sc_conv_workspace_bytes(plan_), call.any_alignment());
    sc_context context = SC_CONTEXT_INIT;
    context.workspace = workspace.data();
    context.workspace_bytes = workspace.bytes();
    if (spec_.scheduler == Scheduler::kHost) {
      context.parallel_for = specconv::host_context(0).parallel_for;
    } else if (spec_.scheduler == Scheduler::kBackwards) {
      context.parallel_for = run_backwards;
      context.pool = &in_parallel_for;
    }
    return context;
  };
  sc_error error = {};
  const auto expect_clean = [&](sc_status status) {
    EXPECT_EQ(status, SC_OK) << error.message << " in " << line_;
    EXPECT_TRUE(workspace.guards_intact()) << "wrote outside the workspace in " << line_;
  };

  GuardedBuffer prepared;
  if (spec_.prepared) {
    prepared.reset(sc_conv_prepared_bytes(plan_), call.any_alignment());
    const sc_context context = fresh_context();
    expect_clean(sc_conv_prepare(plan_, tensors.weight, prepared.data(), prepared.bytes(), &context,
                                 &error));
    EXPECT_TRUE(prepared.guards_intact()) << "wrote outside the prepared kernels in " << line_;
    prepared.make_read_only();
    tensors.prepared = prepared.data();
  }
  const sc_context context = fresh_context();
  expect_clean(sc_conv_run(plan_, spec_.passes, &tensors, &context, &error));
  return call.results(line_);
}

}  // namespace conv_test
