#include "support/case_spec.hpp"

#include <algorithm>
#include <cctype>
#include <sstream>

#include "support/element.hpp"

namespace conv_test {
namespace {

std::string constant(const char* prefix, std::string name) {
  for (char& letter : name) letter = static_cast<char>(std::toupper(letter));
  return prefix + name;
}

// Prints the calls of a chain.
class Chain {
 public:
  template <class List>
  void call_with_list(const char* name, const List& arguments) {
    text_ << '.' << name << '(';
    const char* separator = "";
    for (const auto& argument : arguments) {
      text_ << separator << argument;
      separator = ", ";
    }
    text_ << ')';
  }

  template <class T>
  void call(const char* name, const T& argument) {
    text_ << '.' << name << '(' << argument << ')';
  }

  std::string text() const { return "ConvCase()" + text_.str(); }

 private:
  std::ostringstream text_;
};

void print_shape(const ConvShape& shape, Chain& chain) {
  chain.call_with_list("input", shape.input());
  chain.call_with_list("kernel", shape.per_axis(&Axis::kernel, {shape.out_channels}));
  const auto unless_default = [&](const char* name, std::int64_t Axis::*field) {
    const Sizes values = shape.per_axis(field);
    if (values != Sizes(shape.rank, Axis().*field)) chain.call_with_list(name, values);
  };
  unless_default("stride", &Axis::stride);
  unless_default("dilation", &Axis::dilation);
  unless_default("padding_before", &Axis::padding_before);
  unless_default("padding_after", &Axis::padding_after);
  if (shape.groups != 1) chain.call("groups", shape.groups);
}

Values random_values(std::int64_t count, Random& random) {
  Values values(count);
  for (double& value : values) value = random.signed_unit();
  return values;
}

// Each slice along an axis of stride zero becomes a copy of the first.
void broadcast(const Arrangement& arrangement, Values& values) {
  std::int64_t inner = 1;
  for (std::size_t axis = arrangement.sizes.size(); axis-- > 0;) {
    const std::int64_t size = arrangement.sizes[axis];
    if (arrangement.strides[axis] == 0) {
      for (std::int64_t i = 0; i < std::ssize(values); ++i) {
        values[i] = values[i - i / inner % size * inner];
      }
    }
    inner *= size;
  }
}

}  // namespace

const char* pass_name(sc_passes pass) {
  if (pass == SC_PASS_FORWARD) return "output";
  if (pass == SC_PASS_INPUT_GRAD) return "input_grad";
  return pass == SC_PASS_WEIGHT_GRAD ? "weight_grad" : "bias_grad";
}

std::string to_string(const CaseSpec& spec) {
  Chain chain;
  print_shape(spec.shape, chain);
  constexpr const char* kTypes[] = {"", "SC_FLOAT64", "SC_FLOAT16", "SC_BFLOAT16"};
  if (spec.dtype != SC_FLOAT32) chain.call("dtype", kTypes[spec.dtype]);
  if (spec.layouts != CaseSpec().layouts) {
    std::vector<std::string> names;
    names.reserve(spec.layouts.size());
    for (const Layout layout : spec.layouts) {
      names.push_back(std::string("Layout::") + layout_name(layout));
    }
    chain.call_with_list("layouts", names);
  }
  if (!spec.bias) chain.call("bias", "false");
  chain.call("algorithm", constant("SC_ALGORITHM_", sc_algorithm_name(spec.algorithm)));
  if (spec.planned_passes != SC_PASS_ALL) chain.call("passes", spec.planned_passes);
  if (spec.passes != spec.planned_passes) chain.call("run_only", spec.passes);
  if (spec.flags != 0) chain.call("flags", spec.flags);
  if (spec.prepared) chain.call("prepared", "");
  if (spec.isa) chain.call("isa", constant("SC_ISA_", sc_isa_name(*spec.isa)));
  if (spec.features != 0) chain.call("features", spec.features);
  if (spec.threads != 1) chain.call("threads", spec.threads);
  if (spec.scheduler == Scheduler::kBackwards) chain.call("scheduler", "Scheduler::kBackwards");
  if (spec.scheduler == Scheduler::kNone) chain.call("scheduler", "Scheduler::kNone");
  if (spec.cache_bytes) chain.call_with_list("caches", *spec.cache_bytes);
  if (spec.workspace_cap_bytes) chain.call("workspace_cap", *spec.workspace_cap_bytes);
  if (spec.seed != 0) chain.call("seed", spec.seed);
  if (spec.alteration) chain.call("alter", spec.alteration_name);
  if (!spec.plan_maker_name.empty()) chain.call("plan_maker", spec.plan_maker_name);
  return chain.text();
}

std::array<Arrangement, kRoleCount> arrange_tensors(const CaseSpec& spec) {
  Random random(~spec.seed);
  const Sizes sizes[] = {spec.shape.input(), spec.shape.weight(), spec.shape.output()};
  std::array<Arrangement, kRoleCount> arranged;
  for (int role = kInput; role < kRoleCount; ++role) {
    if (role >= kInputGrad && spec.layouts[role] == Layout::kDefault) {
      arranged[role] = arranged[role - kInputGrad];
      arranged[role].kind = SC_LAYOUT_DEFAULT;
    } else {
      arranged[role] = arrange(sizes[role % kInputGrad], spec.layouts[role], random);
    }
  }
  return arranged;
}

sc_conv_problem make_problem(const CaseSpec& spec) {
  const ConvShape& shape = spec.shape;
  sc_conv_problem problem = SC_CONV_PROBLEM_INIT;
  problem.dtype = spec.dtype;
  problem.rank = shape.rank;
  problem.groups = shape.groups;
  const auto set = [](std::int64_t* to, const Sizes& from) {
    std::copy(from.begin(), from.end(), to);
  };
  set(problem.input_shape, shape.input());
  set(problem.weight_shape, shape.weight());
  set(problem.stride, shape.per_axis(&Axis::stride));
  set(problem.dilation, shape.per_axis(&Axis::dilation));
  set(problem.padding_before, shape.per_axis(&Axis::padding_before));
  set(problem.padding_after, shape.per_axis(&Axis::padding_after));
  const auto arranged = arrange_tensors(spec);
  problem.input = arranged[kInput].for_problem();
  problem.weight = arranged[kWeight].for_problem();
  problem.output = arranged[kOutput].for_problem();
  problem.input_grad = arranged[kInputGrad].for_problem();
  problem.weight_grad = arranged[kWeightGrad].for_problem();
  problem.output_grad = arranged[kOutputGrad].for_problem();
  return problem;
}

Operands make_operands(const CaseSpec& spec) {
  const ConvShape& shape = spec.shape;
  Random random(spec.seed);
  Operands made = {random_values(element_count(shape.input()), random),
                   random_values(element_count(shape.weight()), random),
                   random_values(element_count(shape.output()), random),
                   random_values(spec.bias ? shape.out_channels : 0, random),
                   random_values(spec.bias ? shape.in_channels : 0, random)};
  if (spec.alteration) spec.alteration(shape, random, made);
  const auto arranged = arrange_tensors(spec);
  broadcast(arranged[kInput], made.input);
  broadcast(arranged[kWeight], made.weight);
  broadcast(arranged[kOutputGrad], made.output_grad);
  for (Values* values :
       {&made.input, &made.weight, &made.output_grad, &made.bias, &made.input_grad_bias}) {
    for (double& value : *values) value = rounded_to(spec.dtype, value);
  }
  return made;
}

}  // namespace conv_test
