// Several formulas and sums, a block at a time.
#include <algorithm>

#include "ops/strided/totals.hpp"

namespace specconv::ops::strided {
namespace {

using kernels::Extent;
using kernels::Matrix;
using Slot = Program::Slot;

constexpr Index kBlockElements = 2048;
constexpr int kSlots = Program::kMostInputs + Program::kMostSteps;
constexpr int kNone = -1;

struct State {
  int output[Program::kMostSteps];  // that a step's result goes to, or kNone
  int block[kSlots];                // of a worker, for each slot that no tensor holds in float32
  int blocks;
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

int workers_for(const Program& program, int threads) {
  return is_worth_sharing(program.shape.elements()) ? threads : 1;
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

sc_status plan(const Node& node, const Target& target, Needs& needs, sc_error*) {
  const auto& program = node.attributes<Program>();
  const int workers = workers_for(program, target.machine.threads);
  State& state = *new (node.state) State{};
  int busy_until[kSlots] = {};
  for (Slot input = 0; input < std::ssize(node.inputs); ++input) {
    if (!node.input(input).is_narrow) continue;
    // A step may write over its operand, unless that repeats.
    const bool repeats = distinct_elements(node.input(input)) < program.shape.elements();
    busy_until[state.blocks] = last_reader(program, input) + (repeats ? 1 : 0);
    state.block[input] = state.blocks++;
  }
  for (int step = 0; step < program.step_count; ++step) {
    const Slot slot = Program::kMostInputs + step;
    state.output[step] = kNone;
    for (int i = 0; i < count_of(node.outputs); ++i) {
      if (!program.outputs[i].is_sum && program.outputs[i].slot == slot) state.output[step] = i;
    }
    if (state.output[step] != kNone && !node.output(state.output[step]).is_narrow) continue;
    int& block = state.block[slot];
    while (busy_until[block] > step) ++block;
    busy_until[block] = last_reader(program, slot);
    state.blocks = greater(state.blocks, block + 1);
  }
  needs.scratch_bytes = target.bytes_of(kBlockElements * workers * state.blocks);
  for (int i = 0; i < count_of(node.outputs); ++i) {
    if (program.outputs[i].is_sum)
      needs.scratch_bytes += Totals::bytes_for(node.output(i), workers);
  }
  return SC_OK;
}

template <class P>
class Runner {
 public:
  using T = typename P::Storage;

  Runner(const Node& node, const Frame<P>& frame)
      : node_(node),
        frame_(frame),
        program_(node.attributes<Program>()),
        inputs_(static_cast<int>(node.inputs.size())),
        outputs_(count_of(node.outputs)),
        workers_(workers_for(program_, frame.workers)) {}

  void run() {
    auto* memory = reinterpret_cast<std::byte*>(blocks_of(workers_));
    Strides strides[LoopNest::kMostTensors] = {broadcast_strides(leader_of(node_), program_.shape)};
    for (int i = 0; i < inputs_; ++i)
      strides[1 + i] = broadcast_strides(node_.input(i), program_.shape);
    for (int i = 0; i < outputs_; ++i) {
      strides[1 + inputs_ + i] = broadcast_strides(node_.output(i), program_.shape);
      stores_ = stores_ || !program_.outputs[i].is_sum;
      if (!program_.outputs[i].is_sum) continue;
      totals_[i] = Totals(node_.output(i), Reduction::kSum, workers_, memory);
      memory = totals_[i].end();
    }
    const LoopNest nest(program_.shape, std::span<const Strides>(strides, 1 + inputs_ + outputs_));
    nest.run(Team(frame_.context, workers_),
             [&](int worker, const LoopNest::Block& block) { run_rows(worker, block); });
    for (int i = 0; i < outputs_; ++i)
      totals_[i].template write<T>(frame_.address(node_.output(i)), program_.outputs[i].factor);
  }

 private:
  struct Matrices {
    Operand<T> inputs[Program::kMostInputs];
    Operand<T> outputs[Program::kMostOutputs];
    Matrix<double> sums[Program::kMostOutputs];
    // The next block of each tensor that streams through memory. Each step prefetches one.
    Operand<T> upcoming[Program::kMostSteps];
  };

  T* blocks_of(int worker) const {
    return frame_.scratch() + worker * state_of(node_).blocks * kBlockElements;
  }

  void run_rows(int worker, const LoopNest::Block& block) const {
    Matrices all;
    for (int i = 0; i < inputs_; ++i)
      all.inputs[i] = block.operand<T>(1 + i, tensor_of(frame_, node_.input(i)));
    for (int i = 0; i < outputs_; ++i) {
      if (program_.outputs[i].is_sum) {
        all.sums[i] = block.matrix<double>(1 + inputs_ + i, totals_[i].of(worker));
      } else {
        all.outputs[i] = block.operand<T>(1 + inputs_ + i, tensor_of(frame_, node_.output(i)));
      }
    }
    const Extent part = block_of(block.extent, kBlockElements);
    list_upcoming(block.extent.rows > 1 ? Extent{part.rows, 0} : Extent{0, part.columns}, all);
    for_each_block(block.extent, part, [&](Index row, Index column, Extent extent) {
      run_block(all, row, column, extent, blocks_of(worker));
    });
  }

  void list_upcoming(Extent to_next_block, Matrices& all) const {
    int step = program_.step_count;
    const auto start_of = [](const Operand<T>& operand) { return operand.matrix.data; };
    const auto add = [&](const Operand<T>& operand) {
      const Operand<T> next = operand.from(to_next_block.rows, to_next_block.columns);
      const bool streams = operand.matrix.column_stride == 1 && start_of(next) != start_of(operand);
      const bool is_new = std::ranges::count(all.upcoming, start_of(next), start_of) == 0;
      if (streams && is_new && step > 0) all.upcoming[--step] = next;
    };
    for (int i = 0; i < inputs_; ++i) add(all.inputs[i]);
    for (int i = 0; i < outputs_; ++i) add(all.outputs[i]);
  }

  void run_block(const Matrices& all, Index row, Index column, Extent extent, T* blocks) const {
    const State& state = state_of(node_);
    Matrix<const T> slots[kSlots];
    const auto add_up = [&](Slot slot) {
      for (int i = 0; i < outputs_; ++i) {
        if (!program_.outputs[i].is_sum || program_.outputs[i].slot != slot) continue;
        frame_.strided->reduce(Reduction::kSum, extent, slots[slot], nullptr,
                               all.sums[i].from(row, column));
      }
    };
    const auto block_for = [&](Slot slot) { return blocks + state.block[slot] * kBlockElements; };
    // Sums walk down the columns, so where no input can be overwritten, formulas fetch them first.
    const auto add_up_inputs = [&](bool is_early) {
      for (Slot input = 0; input < inputs_; ++input) {
        if (is_early == (stores_ || all.inputs[input].is_narrow)) add_up(input);
      }
    };
    for (Slot input = 0; input < inputs_; ++input) {
      slots[input] =
          all.inputs[input].from(row, column).read(frame_.narrow, extent, block_for(input));
    }
    add_up_inputs(true);
    for (int step = 0; step < program_.step_count; ++step) {
      const auto operand = [&](int i) {
        const Slot slot = program_.steps[step].operands[i];
        return slot != Program::kAbsent ? slots[slot] : Matrix<const T>{};
      };
      const Slot slot = Program::kMostInputs + step;
      const Operand<T> out = state.output[step] != kNone
                                 ? all.outputs[state.output[step]].from(row, column)
                                 : Operand<T>{{block_for(slot), extent.columns, 1}};
      const Matrix<T> target = out.target(extent, block_for(slot));
      frame_.strided->map(program_.steps[step].formula, extent,
                          {operand(0), operand(1), operand(2), target,
                           lines_of(all.upcoming[step].from(row, column), extent)});
      out.finish(frame_.narrow, extent, block_for(slot));
      slots[slot] = target;
      add_up(slot);
    }
    add_up_inputs(false);
  }

  // To prefetch. Narrow rows that follow each other are fetched as wide ones, so twice as far on.
  static Matrix<const T> lines_of(Operand<T> upcoming, Extent extent) {
    if (upcoming.is_narrow && upcoming.matrix.row_stride != extent.columns)
      upcoming.matrix.row_stride /= 2;
    return upcoming.matrix;
  }

  const Node& node_;
  const Frame<P>& frame_;
  const Program& program_;
  int inputs_, outputs_, workers_;
  bool stores_ = false;
  Totals totals_[Program::kMostOutputs];
};

template <class P>
void forward(const Node& node, const Frame<P>& frame) {
  Runner<P>(node, frame).run();
}

}  // namespace

constexpr Operator kProgram{
    .name = "Program",
    .attribute_bytes = sizeof(Program),
    .state_bytes = [] { return sizeof(State); },
    .plan = plan,
    .request = request,
    .place = place,
    .writes_any_strides = true,
    .by_precision = {{.forward = forward<Float32>}, {.forward = forward<Float64>}},
};

}  // namespace specconv::ops::strided
