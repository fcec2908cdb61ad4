// Several formulas and sums, in one pass over memory.
#include <algorithm>

#include "ops/primitives/program_code.hpp"
#include "ops/primitives/totals.hpp"

namespace specconv::ops {
namespace {

using kernels::Action;
using Slot = Program::Slot;

constexpr Index kBlockElements = 2048;
constexpr int kMostOperands = Program::kMostInputs + Program::kMostOutputs;
constexpr int kNone = -1;

// The interpreter takes rows whose elements lie side by side, and sums down columns. Any other
// operand is staged: it goes through a block of the worker's.
struct State {
  Shape shape;  // that the rest is for
  // These are for the largest piece, and serve all.
  int workers;
  std::int64_t totals_bytes[Program::kMostOutputs];  // of one worker

  ProgramCode code;
  int block[kMostOperands];  // for the inputs, then the outputs; or kNone
  int blocks;
  bool sums_columns, transposes;
  // Rows that are too short for vectors are joined, so any operand with gaps or repeats is staged.
  bool joins_rows;
};

State& state_of(const Node& node) { return *static_cast<State*>(node.state); }

int count_of(std::span<const Value> values) { return static_cast<int>(values.size()); }

// A sum is taken as soon as its terms exist, so it does not count.
int last_reader(const Program& program, Slot slot) {
  int last = kNone;
  for (int step = 0; step < program.step_count; ++step) {
    for (const Slot operand : program.steps[step].operands) last = operand == slot ? step : last;
  }
  return last;
}

// The value whose order in memory the loops follow.
const Value& leader_of(const Node& node) {
  const auto& program = node.attributes<Program>();
  for (int i = 0; i < count_of(node.outputs); ++i) {
    if (!program.outputs[i].is_sum) return node.output(i);
  }
  const Value* largest = &node.input();
  for (const Use& use : node.inputs) {
    if (distinct_elements(*use.value) > distinct_elements(*largest)) largest = use.value;
  }
  return *largest;
}

void request(const Node& node) {
  for (int i = 0; i < count_of(node.outputs); ++i) {
    if (!node.attributes<Program>().outputs[i].is_sum) request_alike(node, node.output(i));
  }
}

void place(const Node& node) {
  const auto& program = node.attributes<Program>();
  const int axis = axis_to_follow(
      node,
      Value{.shape = program.shape, .place = {.wanted_axis = node.output().place.wanted_axis}});
  unsigned overwritten = 0;
  for (int i = 0; i < count_of(node.outputs); ++i) {
    Value& output = node.output(i);
    for (Slot input = 0; input < std::ssize(node.inputs) && output.place.owner == nullptr;
         ++input) {
      const bool is_done =
          Program::kMostInputs + last_reader(program, input) <= program.outputs[i].slot;
      if (program.outputs[i].is_sum || !is_done || (overwritten >> input & 1) != 0) continue;
      try_overwriting(&node.input(input), output, axis);
      if (output.place.owner != nullptr) overwritten |= 1U << input;
    }
    give_own_memory(output, axis);
  }
}

int operand_count(const Node& node) {
  return static_cast<int>(node.inputs.size()) + count_of(node.outputs);
}

const Value& operand_of(const Node& node, int number) {
  const auto inputs = static_cast<int>(node.inputs.size());
  return number < inputs ? node.input(number) : node.output(number - inputs);
}

bool is_sum(const Node& node, int operand) {
  const auto inputs = static_cast<int>(node.inputs.size());
  return operand >= inputs && node.attributes<Program>().outputs[operand - inputs].is_sum;
}

// Its tensors are the leader, then the operands.
LoopNest loops_of(const Node& node) {
  const Shape& shape = node.attributes<Program>().shape;
  Strides strides[LoopNest::kMostTensors] = {broadcast_strides(leader_of(node), shape)};
  for (int i = 0; i < operand_count(node); ++i) {
    const Value& operand = operand_of(node, i);
    strides[1 + i] =
        broadcast_strides(is_sum(node, i) ? Totals::laid_out(operand) : operand, shape);
  }
  return {shape, std::span<const Strides>(strides, 1 + operand_count(node))};
}

// Which operands are staged, and so the code, follows from how the loops merge.
void fit_to_shape(const Node& node, const Target& target, State& state) {
  const auto& program = node.attributes<Program>();
  state.shape = program.shape;
  state.blocks = 0;
  state.sums_columns = state.transposes = false;
  state.code = {};
  const LoopNest nest = loops_of(node);
  const std::size_t inputs = node.inputs.size();
  const Extent whole = nest.extent();
  // Sums of joined rows round more. In training, a channel that is constant would then get a
  // gradient of pure rounding, which Adam magnifies.
  const bool keeps_rows =
      target.training && std::ranges::any_of(program.outputs, &Program::Output::is_sum);
  state.joins_rows = !keeps_rows && whole.rows > 1 && whole.columns < kernels::kMaxLanes / 2;
  Action actions[kMostOperands];
  for (int i = 0; i < operand_count(node); ++i) {
    const bool is_input = i < std::ssize(node.inputs),
               is_narrow = operand_of(node, i).type == kBfloat16;
    const Index step = nest.column_stride(1 + i);
    const bool can_join = !state.joins_rows || nest.row_stride(1 + i) == whole.columns * step;
    bool fits = step == 1 && can_join;
    if (is_input) {
      actions[i] = is_narrow   ? Action::kLoadNarrow
                   : step == 0 ? Action::kLoadRepeated
                               : Action::kLoad;
      fits |= actions[i] == Action::kLoadRepeated && can_join;
    } else if (program.outputs[i - inputs].is_sum) {
      actions[i] = Action::kSum;
      fits &= nest.row_stride(1 + i) == 0;
      state.sums_columns |= fits;
    } else {
      actions[i] = is_narrow ? Action::kStoreNarrow : Action::kStore;
    }
    state.transposes |= !fits && actions[i] != Action::kSum;
    if (!fits) actions[i] = is_input ? Action::kLoad : Action::kStore;
    state.block[i] = fits ? kNone : state.blocks++;
  }
  write_code(program, {actions, inputs}, {actions + inputs, node.outputs.size()}, state.code);
}

// Each worker of a group has totals for each of its own workers, and a piece a spare set as well.
int totals_in(const Node& node, const State& state) {
  return (state.workers + (node.is_split() ? 1 : 0)) * node.group_workers();
}

sc_status plan(const Node& node, const Target& target, Needs& needs, sc_error*) {
  const auto& program = node.attributes<Program>();
  State& state = *new (node.state) State{};
  state.workers = workers_for(program.shape.elements(), target.machine.threads);
  fit_to_shape(node, target, state);
  for (int i = 0; i < count_of(node.outputs); ++i) {
    if (program.outputs[i].is_sum) state.totals_bytes[i] = Totals::bytes_for(node.output(i), 1);
    needs.kept_bytes += state.totals_bytes[i] * totals_in(node, state);
  }
  const int blocks = node.has_unlike_pieces() ? operand_count(node) : state.blocks;
  needs.scratch_bytes = kBlockElements * element_bytes(target.type) * state.workers * blocks;
  return SC_OK;
}

class Runner {
 public:
  Runner(const Node& node, const Frame& frame, const State& state)
      : node_(node),
        frame_(frame),
        program_(node.attributes<Program>()),
        state_(state),
        inputs_(static_cast<int>(node.inputs.size())),
        operands_(operand_count(node)),
        workers_(state.workers) {}

  void run() {
    for_each_sum([&](int i, const Value& sum, std::byte* memory) {
      totals_[i] = Totals(sum, Reduction::kSum, workers_,
                          memory + frame_.worker * workers_ * totals_bytes(i));
      if (frame_.round == 0 || !spans_pieces(sum)) totals_[i].clear(frame_.context);
    });
    loops_of(node_).run(frame_.context, workers_,
                        [&](int worker, const LoopNest::Block& block) { run_rows(worker, block); });
    for_each_sum([&](int i, const Value& sum, std::byte* memory) {
      const int spare = workers_ * node_.group_workers() + frame_.worker;
      if (!spans_pieces(sum)) write_sum(i, totals_[i], memory + spare * totals_bytes(i));
    });
  }

  void join_sums() const {
    for_each_sum([&](int i, const Value& sum, std::byte* memory) {
      if (spans_pieces(sum))
        write_sum(i, Totals(sum, Reduction::kSum, workers_ * node_.group_workers(), memory),
                  nullptr);
    });
  }

 private:
  bool is_sum(int operand) const { return ops::is_sum(node_, operand); }
  bool spans_pieces(const Value& sum) const { return node_.is_split() && !sum.place.is_piece; }
  std::int64_t totals_bytes(int operand) const { return state_.totals_bytes[operand - inputs_]; }

  // Calls body(its number, the operand, the memory of all workers' totals).
  template <class Body>
  void for_each_sum(const Body& body) const {
    std::byte* memory = frame_.kept(node_);
    for (int i = inputs_; i < operands_; ++i) {
      if (!is_sum(i)) continue;
      body(i, operand_of(node_, i), memory);
      memory += totals_bytes(i) * totals_in(node_, state_);
    }
  }

  void write_sum(int operand, const Totals& totals, std::byte* spare) const {
    totals.write(frame_, operand_of(node_, operand), program_.outputs[operand - inputs_].factor,
                 spare);
  }

  void run_rows(int worker, const LoopNest::Block& block) const {
    AnyMatrix all[kMostOperands];
    for (int i = 0; i < operands_; ++i) {
      const Value& value = operand_of(node_, i);
      all[i] = is_sum(i) ? block.matrix(1 + i, totals_[i].of(worker), SC_ELEMENT_FLOAT64)
                         : block.matrix(1 + i, frame_.address(value), value.type);
    }
    for_each_block(block.extent, block_for(block.extent),
                   [&](Index row, Index column, Extent extent) {
                     run_block(worker, all, row, column, extent);
                   });
  }

  // The interpreter needs several rows to be quick. It gets those by cutting one long row up.
  Extent block_for(Extent whole) const {
    constexpr Index kSeveralRows = 8;
    constexpr Index kWholeRun = kSeveralRows * kernels::kMaxLanes;
    if (state_.joins_rows)
      return {kBlockElements / whole.columns / kWholeRun * kWholeRun, whole.columns};
    const bool is_staged = state_.blocks > 0;
    if (!state_.sums_columns && !state_.transposes && whole.rows < kSeveralRows &&
        whole.columns >= kWholeRun)
      return {1, is_staged ? kBlockElements : whole.columns};
    return is_staged ? block_of(whole, kBlockElements) : whole;
  }

  void run_block(int worker, const AnyMatrix* all, Index row, Index column, Extent extent) const {
    const auto stage_of = [&](int i) {
      const Index first = (worker * state_.blocks + state_.block[i]) * kBlockElements;
      const sc_element_type type = frame_.target.type;
      return dense_matrix(frame_.scratch() + first * element_bytes(type), type, extent);
    };
    kernels::OperandRows rows[kMostOperands];
    for (int i = 0; i < operands_; ++i) {
      const bool is_staged = state_.block[i] != kNone;
      const AnyMatrix matrix = is_staged ? stage_of(i) : all[i].from(row, column);
      const bool is_there = state_.joins_rows && row > 0 && all[i].row_stride == 0;
      if (is_staged && i < inputs_ && !is_there)
        copy_matrix(frame_, extent, all[i].from(row, column), matrix);
      const Index bytes = element_bytes(matrix.type);
      rows[i] = {matrix.data, matrix.row_stride * bytes, matrix.column_stride * bytes,
                 is_staged || (node_.is_split() &&
                               operand_of(node_, i).place.owner == &node_.group->memory)};
    }
    interpret(state_.joins_rows ? Extent{1, extent.rows * extent.columns} : extent,
              {rows, rows + operands_});
    for (int i = inputs_; i < operands_; ++i) {
      if (state_.block[i] == kNone) continue;
      const AnyMatrix to = all[i].from(row, column);
      if (is_sum(i)) {
        frame_.kernels().reduce(Reduction::kSum, extent, stage_of(i), nullptr, to.of<double>());
      } else {
        copy_matrix(frame_, extent, stage_of(i), to);
      }
    }
  }

  void interpret(Extent extent, std::span<kernels::OperandRows> operands) const {
    constexpr Index kColumns = kernels::kMaxLanes;
    if (extent.rows == 1 && !state_.sums_columns) {
      const Index rows = extent.columns / kColumns;
      for (kernels::OperandRows& each : operands) each.row_bytes = kColumns * each.column_bytes;
      frame_.kernels().interpret(state_.code.instructions(), {rows, kColumns}, operands);
      for (kernels::OperandRows& each : operands) each.data += rows * each.row_bytes;
      extent.columns %= kColumns;
    }
    if (extent.columns > 0)
      frame_.kernels().interpret(state_.code.instructions(), extent, operands);
  }

  const Node& node_;
  const Frame& frame_;
  const Program& program_;
  const State& state_;
  int inputs_, operands_, workers_;
  Totals totals_[kMostOperands];
};

void run(const Node& node, const Frame& frame) {
  if (node.attributes<Program>().shape == state_of(node).shape)
    return Runner(node, frame, state_of(node)).run();
  State state = state_of(node);
  fit_to_shape(node, frame.target, state);
  Runner(node, frame, state).run();
}

}  // namespace

constexpr Operator kProgram{
    .name = "Program",
    .attribute_bytes = sizeof(Program),
    .state_bytes = [](const Target&) { return sizeof(State); },
    .plan = plan,
    .request = request,
    .place = place,
    .writes_any_strides = true,
    .run = run,
    .join_sums = [](const Node& node,
                    const Frame& frame) { Runner(node, frame, state_of(node)).join_sums(); },
};

}  // namespace specconv::ops
