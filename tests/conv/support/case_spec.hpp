// Everything that decides one test case, as plain data.
#pragma once

#include <specconv/conv.h>

#include <array>
#include <functional>
#include <optional>
#include <string>

#include "support/device.hpp"
#include "support/tensor.hpp"

namespace conv_test {

inline constexpr sc_passes kEachPass[] = {SC_PASS_FORWARD, SC_PASS_INPUT_GRAD, SC_PASS_WEIGHT_GRAD,
                                          SC_PASS_BIAS_GRAD};

// In the order of sc_conv_problem's layouts.
enum Role { kInput, kWeight, kOutput, kInputGrad, kWeightGrad, kOutputGrad, kRoleCount };

// What serves as the context's parallel_for.
enum class Scheduler { kHost, kBackwards, kNone };

// Changes the signed random operands, with draws that follow from the case's seed.
using Alteration = std::function<void(const ConvShape&, Random&, Operands&)>;

struct CaseSpec {
  ConvShape shape;
  sc_dtype dtype = SC_FLOAT32;
  std::array<Layout, kRoleCount> layouts = {};
  bool bias = true;
  sc_algorithm algorithm = SC_ALGORITHM_AUTO;
  sc_passes planned_passes = SC_PASS_ALL;
  sc_passes passes = SC_PASS_ALL;
  std::uint32_t flags = 0;
  bool prepared = false;
  std::optional<sc_isa> isa;  // else each that this CPU has
  std::uint64_t features = 0;
  int threads = 1;
  Scheduler scheduler = Scheduler::kHost;
  std::optional<std::array<std::size_t, 3>> cache_bytes;
  std::optional<std::size_t> workspace_cap_bytes;
  std::uint64_t seed = 0;  // of the values, the strides and the placement in memory
  std::string alteration_name;
  Alteration alteration;
  std::string plan_maker_name;
  PlanMaker plan_maker = device().make_plan;
  bool may_be_unsupported = false;
};

// One line: the ConvCase expression that makes the case.
std::string to_string(const CaseSpec& spec);

const char* pass_name(sc_passes pass);

std::array<Arrangement, kRoleCount> arrange_tensors(const CaseSpec& spec);

sc_conv_problem make_problem(const CaseSpec& spec);

// Exactly the values that a run will read: rounded to the type, and equal along a zero stride.
Operands make_operands(const CaseSpec& spec);

}  // namespace conv_test
