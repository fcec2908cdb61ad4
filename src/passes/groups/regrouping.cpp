#include "passes/groups/regrouping.hpp"

#include <utility>

#include "passes/groups/groups.hpp"
#include "passes/groups/reach.hpp"

namespace specconv::passes {
namespace {

// A node that reads `value`, and takes over those of its readers that are not in `group`.
Node* make_successor(Builder& builder, const Operator& op, const void* attributes, Value& value,
                     const FusedGroup* group) {
  Value* const inputs[] = {&value};
  Node* node = nullptr;
  for (Use* next = value.readers; next != nullptr;) {
    Use& use = *std::exchange(next, next->next);
    if (use.reader->group == group) continue;
    if (node == nullptr) node = builder.make_node(op, inputs, attributes, {&value.shape, 1});
    if (node == nullptr) return nullptr;
    Graph::connect(use, &node->output());
  }
  if (node == nullptr) return nullptr;
  node->label = value.producer->label;
  node->output().place.strides = value.place.strides;
  std::ranges::copy(value.image_axes, node->output().image_axes);
  return node;
}

bool leaves_group(const Value& value) {
  bool any = false;
  for (const Use* use = value.readers; use != nullptr; use = use->next)
    any |= use->reader->group != value.producer->group;
  return any;
}

// Memory is a ring if all the values in it are written and read by the group alone.
void mark_rings(const Group& group) {
  for (const Member& member : group.members) {
    for (Value& output : member.node->outputs)
      output.place.is_piece = output.place.owner == &output && output.place.is_in_arena();
  }
  for (const Member& member : group.members) {
    for (std::size_t i = 0; i < member.operands.size(); ++i) {
      const Value* const value = operand_of(*member.node, i);
      if (value != nullptr &&
          (value->producer == nullptr || value->producer->group != &group || leaves_group(*value)))
        value->place.owner->place.is_piece = false;
    }
  }
}

void join(Builder& builder, Node& node, Group& group, Member& member) {
  const int first = node.position - static_cast<int>(&member - group.members.data());
  describe(builder, node, member);
  if (!builder.ok()) return;
  for (int cut = 0; cut < kCuts; ++cut) {
    if (group.cutting.cuts(cut)) continue;
    member.size[cut] = member.granule[cut] = 1;
    for (Operand& operand : member.operands) operand.reach[cut] = {};
  }
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    const Node* const producer =
        node.inputs[i].value != nullptr ? node.inputs[i].value->producer : nullptr;
    if (producer != nullptr && producer->group == &group)
      member.operands[i].source = producer->position - first;
  }
  member.is_sink = std::ranges::any_of(node.outputs, leaves_group);
  const int sliding = group.cutting.sliding != kNoCut ? group.cutting.sliding : kSamples;
  member.band = member.size[sliding];
  if (!has_work(node)) return;
  node.whole_shape = &node.output().shape;
  member.band = round_up(lesser(group.cutting.band, member.band), member.granule[sliding]);
}

}  // namespace

int number_nodes(Graph& graph) {
  int count = 0;
  for (Node& node : graph) node.position = count++;
  return count;
}

void sum_in_two_steps(Builder& builder, Node& node, Node& place) {
  auto& first = node.attributes<Reduce>();
  const Reduce second{first.reduction == Reduction::kSquares ? Reduction::kSum : first.reduction,
                      std::exchange(first.factor, 1)};
  Value& parts = node.output();
  Node* const rest = make_successor(builder, kReduce, &second, parts, node.group);
  if (rest == nullptr) return;
  const Cutting& cutting = static_cast<const Group*>(node.group)->cutting;
  for (const int cut : {kRows, kColumns}) {
    const int axis = parts.image_axis(cut);
    parts.shape[axis] = cut == cutting.sliding ? node.input().shape[axis] : cutting.parts[cut];
  }
  Graph::insert(*rest, place);
}

void copy_out(Builder& builder, Node& node) {
  constexpr Formula kCopy{};
  for (Value& output : node.outputs) {
    Node* const copy = make_successor(builder, kMap, &kCopy, output, node.group);
    if (copy == nullptr) continue;
    copy->group = node.group;
    copy->label.work = "Identity";
    Graph::insert(*copy, *node.next);
  }
}

void form_bands(Builder& builder) {
  number_nodes(builder.graph());
  for (Node& first : builder.graph()) {
    if (first.group == nullptr || first.group == first.previous->group) continue;
    auto& group = *static_cast<Group*>(first.group);
    std::size_t count = 0;
    for (const Node* node = &first; node->group == &group; node = node->next) ++count;
    group.members = {builder.make<Member>(static_cast<std::int64_t>(count)), count};
    if (!builder.ok()) return;
    for (Node* node = &first; Member & member : group.members)
      join(builder, *std::exchange(node, node->next), group, member);
    if (!builder.ok()) return;
    mark_rings(group);
    split(builder, group);
  }
}

}  // namespace specconv::passes
