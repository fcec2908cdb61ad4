#include <algorithm>

#include "passes/fusion/fusion.hpp"

namespace specconv::passes {
namespace {

using Slot = Program::Slot;

// Null for a node that cannot be part of a program.
const Shape* shape_of_loops(const Node& node) {
  if (node.op == &kProgram) return &node.attributes<Program>().shape;
  if (node.op == &kMap) return node.output().place.is_in_arena() ? &node.output().shape : nullptr;
  if (node.op != &kReduce) return nullptr;
  const Reduction reduction = node.attributes<Reduce>().reduction;
  const bool adds = reduction == Reduction::kSum || reduction == Reduction::kSquares;
  return adds && node.input().shape != node.output().shape ? &node.input().shape : nullptr;
}

bool is_sum(const Value& value) { return value.shape != *shape_of_loops(*value.producer); }

bool is_read_elsewhere(const Value& value, const Node& reader) {
  for (const Use* use = value.readers; use != nullptr; use = use->next) {
    if (use->reader != &reader) return true;
  }
  return false;
}

// The program of two nodes, of which the second may read the first.
class Draft {
 public:
  Draft(const Node& first, const Node& second) : second_(second) {
    program_.shape = *shape_of_loops(first);
    add(first);
    add(second);
  }

  bool fits() const { return fits_; }

  Node* make(Builder& builder) const {
    Shape shapes[Program::kMostOutputs];
    for (std::size_t i = 0; i < output_count_; ++i) shapes[i] = outputs_[i]->shape;
    Node* const node =
        builder.make_node(kProgram, {inputs_, input_count_}, &program_, {shapes, output_count_});
    // A concatenation hands out its places by the strides that its parts would choose alone.
    for (std::size_t i = 0; node != nullptr && i < output_count_; ++i)
      node->outputs[i].place.strides = outputs_[i]->place.strides;
    return node;
  }

  void hand_readers_to(Node& node) const {
    for (std::size_t i = 0; i < output_count_; ++i) Graph::redirect(*outputs_[i], node.outputs[i]);
  }

 private:
  struct Known {
    const Value* value;
    Slot slot;
  };

  Slot slot_of(Value* value) {
    if (value == nullptr) return Program::kAbsent;
    for (const Known& known : std::span(known_, known_count_)) {
      if (known.value == value) return known.slot;
    }
    fits_ = fits_ && input_count_ < Program::kMostInputs;
    if (!fits_) return 0;
    known_[known_count_++] = {value, static_cast<Slot>(input_count_)};
    inputs_[input_count_] = value;
    return static_cast<Slot>(input_count_++);
  }

  Slot add_step(const Program::Step& step) {
    for (int known = 0; known < program_.step_count; ++known) {
      if (program_.steps[known] == step) return Program::kMostInputs + known;
    }
    fits_ = fits_ && program_.step_count < Program::kMostSteps;
    if (!fits_) return 0;
    program_.steps[program_.step_count] = step;
    return Program::kMostInputs + program_.step_count++;
  }

  void add_output(Value& value, const Program::Output& output) {
    known_[known_count_++] = {&value, output.slot};
    if (!is_read_elsewhere(value, second_)) return;
    fits_ = fits_ && output_count_ < Program::kMostOutputs;
    for (const Program::Output& other : std::span(program_.outputs, output_count_)) {
      fits_ = fits_ && (other.is_sum || output.is_sum ||
                        other.slot != output.slot);  // a step writes one place
    }
    if (!fits_) return;
    program_.outputs[output_count_] = output;
    outputs_[output_count_++] = &value;
  }

  void add_program(const Node& node) {
    const auto& other = node.attributes<Program>();
    Slot steps[Program::kMostSteps] = {};
    const auto moved = [&](Slot slot) {
      if (slot >= Program::kMostInputs) return steps[slot - Program::kMostInputs];
      return slot == Program::kAbsent ? slot : slot_of(&node.input(slot));
    };
    for (int i = 0; i < other.step_count; ++i) {
      Program::Step step = other.steps[i];
      for (Slot& operand : step.operands) operand = moved(operand);
      steps[i] = add_step(step);
    }
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      const auto& [slot, sums, factor] = other.outputs[i];
      add_output(node.outputs[i], {moved(slot), sums, factor});
    }
  }

  void add(const Node& node) {
    if (node.op == &kProgram) return add_program(node);
    const Slot a = slot_of(node.inputs[0].value), b = slot_of(node.inputs[1].value);
    if (node.op == &kMap) {
      return add_output(
          node.output(),
          {add_step({node.attributes<Formula>(), {a, b, slot_of(node.inputs[2].value)}})});
    }
    const auto& [reduction, factor] = node.attributes<Reduce>();
    Slot terms = a;
    if (reduction == Reduction::kSquares) {
      const Slot distance = add_step({{Binary::kSub}, {a, b, Program::kAbsent}});
      terms = add_step({{Binary::kMul}, {distance, distance, Program::kAbsent}});
    }
    add_output(node.output(), {terms, true, factor});
  }

  const Node& second_;
  Program program_;
  Value* inputs_[Program::kMostInputs] = {};
  Value* outputs_[Program::kMostOutputs] = {};
  Known known_[Program::kMostInputs + 2 * Program::kMostOutputs] = {};
  std::size_t input_count_ = 0, output_count_ = 0, known_count_ = 0;
  bool fits_ = true;
};

// Where one node can stand for both, or null.
Node* place_for(Node& first, Node& second) {
  bool can_sink = true, can_rise = true;
  for (const Value& output : first.outputs) {
    for (const Use* use = output.readers; use != nullptr; use = use->next) {
      if (use->reader == &second && is_sum(output)) return nullptr;
      can_sink = can_sink && use->reader->position >= second.position;
    }
  }
  for (const Use& use : second.inputs) {
    const Node* const source = use.value != nullptr ? use.value->producer : nullptr;
    can_rise = can_rise && (source == nullptr || source->position <= first.position);
  }
  return can_sink ? &second : can_rise ? &first : nullptr;
}

// The joined node, or null.
Node* try_joining(Builder& builder, Node& first, Node& second) {
  const Shape* const shape = shape_of_loops(first);
  if (shape == nullptr || *shape != *shape_of_loops(second) || first.position >= second.position ||
      builder.is_backward(first) != builder.is_backward(second)) {
    return nullptr;
  }
  Node* const place = place_for(first, second);
  if (place == nullptr) return nullptr;
  const Draft draft(first, second);
  builder.set_label(
      {first.label.name, first.label.number, builder.join(first.label.work, second.label.work)});
  Node* const joined = draft.fits() ? draft.make(builder) : nullptr;
  if (joined == nullptr) return nullptr;
  Graph::insert(*joined, *place);
  builder.graph().remove(second);
  draft.hand_readers_to(*joined);
  builder.graph().remove(first);
  return joined;
}

// Joining must store nothing that was not stored before. So a node joins one whose result only it
// reads or, if it only sums, any that writes or reads its terms.
Node* join_once(Builder& builder, Node& node) {
  constexpr int kMostReaders = 8;
  const bool only_sums = std::ranges::all_of(node.outputs, is_sum);
  for (const Use& use : node.inputs) {
    const Value* const input = use.value;
    if (input == nullptr || input->producer == nullptr || input->shape != *shape_of_loops(node))
      continue;
    if (only_sums || !is_read_elsewhere(*input, node)) {
      if (Node* joined = try_joining(builder, *input->producer, node)) return joined;
    }
    int tries = only_sums ? kMostReaders : 0;
    for (const Use* other = input->readers; other != nullptr && tries-- > 0; other = other->next) {
      if (Node* joined = try_joining(builder, *other->reader, node)) return joined;
    }
  }
  return nullptr;
}

}  // namespace

void join_programs(Builder& builder, Node& node) {
  const Shape* const shape = shape_of_loops(node);
  if (shape == nullptr || shape->elements() == 0 || builder.target().stays_in_cache) return;
  for (Node* latest = &node; latest != nullptr;) latest = join_once(builder, *latest);
}

}  // namespace specconv::passes
