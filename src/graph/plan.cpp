#include "graph/plan.hpp"

#include "base/checks.hpp"
#include "graph/layout.hpp"

namespace specconv::graph {
namespace {

// Memory that values share lives from the first mention of any of them to the last.
void keep_alive(const Value& value, int now, int done, Arena& arena) {
  Value& owner = *value.place.owner;
  if (!owner.place.is_in_arena() || owner.place.is_piece) return;
  if (owner.buffer.dies == 0)
    arena.add(owner.buffer, owner.bytes(), owner.producer != nullptr ? now : 0, now);
  owner.buffer.dies = done;
}

void add_buffers(Node& node, const Needs& needs, Arena& arena) {
  // What a group touches is needed again for its next piece.
  const int now = node.group != nullptr ? node.group->first_position : node.position;
  const int done = node.group != nullptr ? node.group->last_position : now;
  if (node.group != nullptr) keep_alive(node.group->memory, now, done, arena);
  for (const Value& output : node.outputs) keep_alive(output, now, done, arena);
  if (needs.kept_bytes > 0) arena.add(node.kept, needs.kept_bytes, now, done);
  for (const Use& use : node.inputs) {
    if (use.value != nullptr) keep_alive(*use.value, now, done, arena);
  }
}

sc_status plan_node(Node& node, Target target, Heap& heap, Needs& needs, sc_error* error) {
  if (node.op->plan == nullptr || !has_work(node)) return SC_OK;
  if (node.state == nullptr && node.op->state_bytes != nullptr) {
    node.state = heap.make<std::byte>(node.op->state_bytes(target));
    if (node.state == nullptr) return out_of_plan_memory(error);
  }
  if (node.group_workers() > 1) target.machine.threads = 1;
  return node.op->plan(node, target, needs, error);
}

}  // namespace

sc_status plan_nodes(Plan& plan, Heap& heap, sc_error* error) {
  Footprint& footprint = plan.footprint = {};
  for (const Node& node : plan.graph) {
    for (const Value& output : node.outputs) output.place.owner->buffer = {};
    if (node.group != nullptr) node.group->memory.buffer = {};
  }
  for (Value* input = plan.graph.first_input(); input != nullptr; input = input->next_end)
    input->buffer = {};
  Arena arena;
  for (Node& node : plan.graph) {
    Needs needs;
    SPECCONV_TRY(plan_node(node, plan.target, heap, needs, error));
    add_buffers(node, needs, arena);
    node.prepared_offset = needs.prepared_bytes > 0 ? footprint.prepared_bytes : -1;
    footprint.prepared_bytes += whole_lines(needs.prepared_bytes);
    std::int64_t& scratch =
        node.group_workers() > 1 ? footprint.worker_scratch_bytes : footprint.scratch_bytes;
    scratch = greater(scratch, whole_lines(needs.scratch_bytes));
    footprint.capped_bytes = greater(footprint.capped_bytes, needs.capped_bytes);
  }
  footprint.scratch_bytes = greater(footprint.scratch_bytes,
                                    footprint.worker_scratch_bytes * plan.target.machine.threads);
  footprint.arena_bytes = arena.place_all();
  if (footprint.arena_bytes + footprint.scratch_bytes <= PTRDIFF_MAX / 2) return SC_OK;
  return Failure(error, SC_TOO_LARGE) << "the graph needs more memory than can be addressed";
}

}  // namespace specconv::graph
