#include "graph/plan.hpp"

namespace specconv::graph {
namespace {

// A node runs forward at the moment that is its position, and backward at the mirror image of that.
class Lifetimes {
 public:
  Lifetimes(const Graph& graph, const Target& target)
      : target_(target), end_(2 * graph.last().position) {}

  void add(Node& node, const Needs& needs) {
    // What a stretch touches is needed again in its next turn.
    const int now = node.stretch != nullptr ? node.stretch->first_position : node.position;
    const int done = node.stretch != nullptr ? node.stretch->last_position : now;
    const int last_run = node.needs_grad() ? backward(node) : done;
    for (Value& output : node.outputs) {
      if (output.layout == Layout::kStrided) {
        keep_owner(output, now, done);
      } else {
        arena_.add(output.buffer, bytes_of(output), now, needs.keeps_outputs ? last_run : now);
      }
    }
    node.saved = {};
    if (needs.saved_bytes > 0) {
      arena_.add(node.saved, needs.saved_bytes, now, needs.saves_for_update ? end_ : last_run);
    }
    for (int i = 0; i < static_cast<int>(node.inputs.size()); ++i) {
      if (!node.has_input(i) || node.input(i).is_weights()) continue;
      Value& input = node.input(i);
      if (input.layout == Layout::kStrided) keep_owner(input, now, done);
      input.buffer.dies = greater(input.buffer.dies, i < needs.kept_inputs ? last_run : done);
      if (input.needs_grad) {
        arena_.add(node.inputs[i].gradient, bytes_of(input), backward(node),
                   backward(*input.producer));
      }
    }
  }

  std::int64_t place_all() { return arena_.place_all(); }

 private:
  // Memory that values share lives from the first mention of any of them to the last.
  void keep_owner(const Value& value, int now, int done) {
    Value& owner = *value.place.owner;
    if (!owner.place.is_in_arena()) return;
    if (owner.buffer.dies == 0) {
      std::int64_t bytes = bytes_of(owner);
      if (owner.place.is_of_one_turn) {
        owner.place.worker_bytes = whole_lines(bytes);
        bytes = owner.place.worker_bytes * owner.producer->turn_workers();
      }
      arena_.add(owner.buffer, bytes, now, now);
    }
    owner.buffer.dies = done;
  }

  int backward(const Node& node) const { return end_ - node.position; }
  std::int64_t bytes_of(const Value& value) const {
    return target_.bytes_of(value.shape.elements()) / (value.is_narrow ? 2 : 1);
  }

  const Target& target_;
  int end_;
  Arena arena_;
};

}  // namespace

sc_status plan(Graph& graph, const Target& target, Footprint& footprint, sc_error* error) {
  footprint = {};
  Lifetimes lifetimes(graph, target);
  Target one_thread = target;
  one_thread.machine.threads = 1;
  for (Node& node : graph) {
    Needs needs;
    const bool runs_alone = node.turn_workers() > 1;
    if (node.op->plan != nullptr)
      SPECCONV_TRY(node.op->plan(node, runs_alone ? one_thread : target, needs, error));
    lifetimes.add(node, needs);
    node.prepared_offset = needs.prepared_bytes > 0 ? footprint.prepared_bytes : -1;
    footprint.prepared_bytes += whole_lines(needs.prepared_bytes);
    std::int64_t& scratch = runs_alone ? footprint.worker_scratch_bytes : footprint.scratch_bytes;
    scratch = greater(scratch, whole_lines(needs.scratch_bytes));
    footprint.capped_bytes = greater(footprint.capped_bytes, needs.capped_bytes);
  }
  footprint.scratch_bytes =
      greater(footprint.scratch_bytes, footprint.worker_scratch_bytes * target.machine.threads);
  footprint.arena_bytes = lifetimes.place_all();
  return SC_OK;
}

}  // namespace specconv::graph
