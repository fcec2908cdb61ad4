// Chooses the groups of a training graph, whose pieces are a few samples.
#include <algorithm>

#include "passes/groups/batch_costs.hpp"
#include "passes/groups/group.hpp"
#include "passes/groups/groups.hpp"

namespace specconv::passes {
namespace {

// On either side of the anchor, so that the search stays quick.
constexpr int kMostNodes = 64;

// Prepared weights belong to a plan for the whole batch.
bool can_anchor(const Node& node, const Target& target) {
  const Conv* const conv = convolution_of(node);
  if (conv == nullptr) return is_pooling(node) && node.attributes<Pooling>().window.lane_axis == 1;
  const Value& weights = node.input(Conv::kW);
  return conv->kind != Conv::Kind::kProduct && !weights.is_constant() &&
         !target.prepares_steady_inputs &&
         std::ranges::count(node.inputs, &weights, &Use::value) == 1;
}

template <class Test>
bool any_operand(const Node& node, const Test& test) {
  return std::ranges::any_of(
             node.inputs,
             [&](const Use& use) { return use.value != nullptr && test(*use.value); }) ||
         std::ranges::any_of(node.outputs, test);
}

// The nodes around one convolution or pooling.
class Neighbours {
 public:
  Neighbours(Builder& builder, Node& anchor, MicroBatches parts)
      : builder_(builder),
        anchor_(anchor),
        rank_(anchor.input().shape.rank),
        samples_(anchor.input().shape.samples()),
        parts_(parts),
        micro_batch_(samples_ / parts.count),
        first_(&anchor),
        last_(&anchor) {}

  void join() {
    for (int count = 0; count < kMostNodes && can_lead(*first_->previous); ++count)
      first_ = first_->previous;
    for (int count = 0;
         count < kMostNodes && is_free(*last_->next) && can_follow(*first_, *last_->next); ++count)
      last_ = last_->next;
    while (!can_split(*first_)) first_ = first_->next;
    while (!can_split(*last_)) last_ = last_->previous;
    if (first_ != last_ || parts_.workers > 1) form();
  }

 private:
  template <class Body>
  static void for_each(Node& first, const Node& last, const Body& body) {
    for (Node* node = &first; node != last.next; node = node->next) body(*node);
  }

  // Not one of the graph's ends, another convolution or in another group or pass.
  bool is_free(const Node& node) const {
    return node.previous != nullptr && node.next != nullptr && node.group == nullptr &&
           convolution_of(node) == nullptr &&
           builder_.is_backward(node) == builder_.is_backward(anchor_);
  }

  bool has_samples(const Value& value) const {
    return value.shape.rank == rank_ && value.shape.samples() == samples_;
  }

  // Weights may have as many filters as there are samples.
  bool is_by_sample(const Node& node, const Value& operand) const {
    if (convolution_of(node) == nullptr) return has_samples(operand);
    if (&operand == node.inputs[Conv::kW].value) return false;
    const bool is_weight_grad = node.op == &kConvGradient &&
                                node.attributes<ConvGradient>().wants_weights &&
                                &operand == &node.outputs.back();
    return !is_weight_grad && has_samples(operand);
  }

  bool can_split(const Node& node) const {
    if (!has_work(node)) return false;
    if (node.op == &kProgram) return has_samples({node.attributes<Program>().shape});
    const bool keeps_samples_apart = node.op == &kMap || is_pooling(node);
    return &node == &anchor_ || (keeps_samples_apart && has_samples(node.output()));
  }

  // Whether the value's samples cut its memory into equal parts.
  bool fills_by_sample(const Value& value) const {
    return has_samples(value) &&
           value.place.strides[0] * samples_ == value.place.owner->shape.elements();
  }

  bool lies_in_first_micro_batch(const Value& value) const {
    std::int64_t last = value.place.offset;
    for (int axis = 0; axis < value.shape.rank; ++axis)
      last += greater<std::int64_t>((value.shape[axis] - 1) * value.place.strides[axis], 0);
    return last < value.place.owner->shape.elements() / samples_ * micro_batch_;
  }

  // Whether a micro-batch of `later` can do without the further micro-batches of `earlier`, given
  // that one of the two operands is written and both lie in the same memory.
  bool can_share(const Node& earlier, const Value& first, const Node& later,
                 const Value& second) const {
    if (!is_by_sample(earlier, first) || !fills_by_sample(first)) return false;
    return can_split(later) ? is_by_sample(later, second) && fills_by_sample(second)
                            : lies_in_first_micro_batch(second);
  }

  // What runs once has run before any later node's first micro-batch, so only micro-batches can be
  // in the way.
  bool can_interleave(const Node& earlier, const Node& later) const {
    if (!can_split(earlier) || !has_work(later)) return true;
    return !any_operand(earlier, [&](const Value& first) {
      return any_operand(later, [&](const Value& second) {
        const bool is_written = first.producer == &earlier || second.producer == &later;
        return is_written && first.place.owner == second.place.owner &&
               !can_share(earlier, first, later, second);
      });
    });
  }

  bool can_follow(const Node& first, const Node& node) const {
    bool all = true;
    for (const Node* earlier = &first; earlier != &node; earlier = earlier->next)
      all &= can_interleave(*earlier, node);
    return all;
  }

  bool can_lead(const Node& node) const {
    bool all = is_free(node);
    for_each(*first_, *last_, [&](const Node& later) { all = all && can_interleave(node, later); });
    return all;
  }

  // Then one micro-batch's samples are all that it need hold, and they never leave the cache.
  bool stays_within(const Value& value) const {
    bool all =
        value.place.is_whole && value.place.owner->place.is_in_arena() && fills_by_sample(value);
    for (const Use* use = value.readers; use != nullptr; use = use->next) {
      const Node& reader = *use->reader;
      all &= reader.group == anchor_.group && reader.is_split() && is_by_sample(reader, value) &&
             std::ranges::none_of(reader.outputs, [&](const Value& output) {
               return output.place.owner == value.place.owner;
             });
    }
    return all;
  }

  Member describe(Node& node) const {
    const std::size_t count = node.inputs.size() + node.outputs.size();
    auto* const operands = builder_.make<Operand>(static_cast<std::int64_t>(count));
    if (operands == nullptr) return {};
    const auto samples = static_cast<Index>(samples_);
    for (std::size_t i = 0; i < count && node.is_split(); ++i) {
      const Value* const value = operand_of(node, i);
      if (value != nullptr && is_by_sample(node, *value))
        operands[i].reach[kSamples] = {0, samples};
    }
    return {.node = &node,
            .attributes = node.attribute_memory,
            .operands = {operands, count},
            .size = {samples, 1, 1},
            .band = samples,
            .is_sink = true,
            .runs_once = !node.is_split()};
  }

  void form() {
    std::int64_t count = 0;
    for_each(*first_, *last_, [&](Node& node) { count += has_work(node) ? 1 : 0; });
    auto* const group = builder_.make<Group>();
    auto* const members = builder_.make<Member>(count);
    if (!builder_.ok()) return;
    group->workers = parts_.workers;
    group->cutting.parts[kSamples] = parts_.count;
    group->has_like_pieces = samples_ % parts_.count == 0;
    group->sums_by_worker = true;
    for_each(*first_, *last_, [&](Node& node) {
      node.group = group;
      if (can_split(node)) node.whole_shape = &node.output().shape;
    });
    for_each(*first_, *last_, [&](Node& node) {
      if (!has_work(node)) return;
      members[group->members.size()] = describe(node);
      group->members = {members, group->members.size() + 1};
      for (Value& output : node.outputs) {
        if (!node.is_split() || !is_by_sample(node, output) || !stays_within(output)) continue;
        output.place.owner = &output;
        output.place.is_piece = true;
      }
    });
    if (builder_.ok()) split(builder_, *group);
  }

  Builder& builder_;
  Node& anchor_;
  int rank_;
  std::int64_t samples_;
  MicroBatches parts_;
  std::int64_t micro_batch_;  // the samples of the first
  Node *first_, *last_;
};

}  // namespace

void form_micro_batches(Builder& builder) {
  // Poolings go first, since a convolution's micro-batches may have too few samples for them.
  for (const bool takes_poolings : {true, false}) {
    for (Node& node : builder.graph()) {
      if (!can_anchor(node, builder.target()) || is_pooling(node) != takes_poolings ||
          node.group != nullptr || result_of(node).shape.elements() == 0 ||
          node.input().shape.elements() == 0 || !builder.ok())
        continue;
      const MicroBatches parts = choose_micro_batches(node, builder.target().machine);
      if (parts.count > 1) Neighbours(builder, node, parts).join();
    }
  }
}

}  // namespace specconv::passes
