#include "ops/primitives/program_code.hpp"

#include <algorithm>
#include <optional>
#include <utility>

namespace specconv::ops {
namespace {

using kernels::Action;
using kernels::Instruction;
using Slot = Program::Slot;

constexpr int kSlots = Program::kMostInputs + Program::kMostSteps;
static_assert(kSlots <= kernels::kMostTemporaries &&
              Program::kMostInputs + Program::kMostOutputs <= kernels::kMostGivenOperands);

// Only what large tensors commonly meet has an action of its own.
template <class Kind>
std::optional<Action> find_action(Kind kind, std::initializer_list<std::pair<Kind, Action>> all) {
  for (const auto& [known, action] : all) {
    if (known == kind) return action;
  }
  return {};
}

std::optional<Action> action_for(Binary kind) {
  return find_action(kind, {{Binary::kAdd, Action::kAdd},
                            {Binary::kSub, Action::kSub},
                            {Binary::kMul, Action::kMul},
                            {Binary::kDiv, Action::kDiv},
                            {Binary::kMax, Action::kMax},
                            {Binary::kMin, Action::kMin},
                            {Binary::kGate, Action::kGate}});
}

std::optional<Action> action_for(Unary kind) {
  return find_action(kind, {{Unary::kClip, Action::kClip},
                            {Unary::kSwish, Action::kSwish},
                            {Unary::kSwishSlope, Action::kSwishSlope},
                            {Unary::kHardSwish, Action::kHardSwish},
                            {Unary::kHardSwishSlope, Action::kHardSwishSlope},
                            {Unary::kGelu, Action::kGelu},
                            {Unary::kGeluSlope, Action::kGeluSlope}});
}

std::uint8_t temporary_for(Slot slot) {
  return static_cast<std::uint8_t>(kernels::kMostGivenOperands + slot);
}

struct Writer {
  const Program& program;
  std::span<const Action> inputs, outputs;
  ProgramCode& code;
  std::uint8_t homes[kSlots] = {};  // the operand from which each slot can be read
  Slot held = Program::kAbsent;     // in the accumulator

  // Inputs are converted and summed first, since an output may overwrite one.
  void write() {
    for (Slot input = 0; input < std::ssize(inputs); ++input) {
      homes[input] = static_cast<std::uint8_t>(input);
      if (inputs[input] != Action::kLoad) {
        add({inputs[input], homes[input]});
        keep(input);
      }
      write_outputs(input);
    }
    for (int step = 0; step < program.step_count; ++step) {
      write_step(program.steps[step], Program::kMostInputs + step);
      write_outputs(Program::kMostInputs + step);
    }
    drop_unread_temporaries();
  }

  void add(const Instruction& instruction) { code.list[code.count++] = instruction; }

  std::uint8_t home_of(Slot slot) const {
    return slot != Program::kAbsent ? homes[slot] : Instruction::kAbsent;
  }

  void hold(Slot slot) {
    if (std::exchange(held, slot) != slot) add({Action::kLoad, homes[slot]});
  }

  // The accumulator now holds this slot.
  void keep(Slot slot) {
    held = slot;
    add({Action::kStore, homes[slot] = temporary_for(slot)});
  }

  void write_outputs(Slot slot) {
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (program.outputs[i].slot != slot) continue;
      hold(slot);
      add({outputs[i], static_cast<std::uint8_t>(inputs.size() + i)});
    }
  }

  void write_step(const Program::Step& step, Slot result) {
    const auto& [binary, function] = step.formula;
    const auto [a, b, c] = step.operands;
    if (binary != Binary::kNone && !action_for(binary)) {
      add({Action::kFormula, home_of(a), home_of(b), home_of(c),
           homes[result] = temporary_for(result), &step.formula});
      held = result;
      return;
    }
    write_arithmetic(binary, a, b, c);
    if (function.kind != Unary::kNone) {
      add({.action = action_for(function.kind).value_or(Action::kFunction),
           .out = temporary_for(result),
           .formula = &step.formula});
    }
    keep(result);
  }

  // A product and its addend round once, as in a kMap: a backward pass that computes an activation
  // again must find the same signs.
  void write_arithmetic(Binary binary, Slot a, Slot b, Slot c) {
    if ((binary == Binary::kAdd || binary == Binary::kMul) && b == held) std::swap(a, b);
    if (binary == Binary::kMul && c != Program::kAbsent) {
      if (c == held) return add({Action::kAddProduct, homes[a], homes[b]});
      hold(a);
      return add({Action::kMultiplyAdd, homes[b], homes[c]});
    }
    hold(a);
    if (binary == Binary::kMul && a == b) return add({Action::kSquare});
    if (const std::optional<Action> action = action_for(binary)) add({*action, homes[b]});
    if (c != Program::kAbsent) add({Action::kAdd, homes[c]});
  }

  void drop_unread_temporaries() {
    int mentions[kernels::kMostGivenOperands + kSlots] = {};
    const std::span all(code.list, code.count);
    for (const Instruction& each : all) {
      for (const std::uint8_t operand : {each.a, each.b, each.c}) {
        if (operand != Instruction::kAbsent) ++mentions[operand];
      }
    }
    const auto is_unread = [&](const Instruction& each) {
      return each.action == Action::kStore && each.a >= temporary_for(0) && mentions[each.a] == 1;
    };
    code.count = std::remove_if(all.begin(), all.end(), is_unread) - all.begin();
  }
};

}  // namespace

void write_code(const Program& program, std::span<const Action> inputs,
                std::span<const Action> outputs, ProgramCode& code) {
  Writer{program, inputs, outputs, code}.write();
}

}  // namespace specconv::ops
