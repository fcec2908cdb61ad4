// Takes a group's tasks through its members.
#include "passes/groups/run.hpp"

#include "ops/primitives/loops.hpp"
#include "passes/groups/piece.hpp"

namespace specconv::passes {
namespace {

// One worker, on one task.
class Task {
 public:
  Task(const Group& group, Index number, const Frame& frame, Stopwatch& stopwatch)
      : group_(group),
        frame_(frame),
        stopwatch_(stopwatch),
        start_(frame.worker * group.worker_bytes),
        notes_(frame.address(group.memory) + start_ + group.notes),
        walk_(group, number, notes_) {}

  void run(Range members) {
    while (walk_.next_band() && !wants_stop(frame_.context)) {
      for (std::size_t ring = 0; ring < group_.rings.size(); ++ring) make_room_in(ring);
      for (auto m = static_cast<std::size_t>(members.begin); std::cmp_less(m, members.end); ++m) {
        const Box piece = walk_.piece_of(m);
        if (group_.members[m].node->is_split() && !piece.is_empty()) run(group_.members[m], piece);
      }
    }
  }

 private:
  // Solvers need evenly spaced rows, so a ring that is full moves the ones that it keeps to its
  // start.
  void make_room_in(std::size_t ring) {
    const int cut = group_.cutting.sliding;
    if (cut == kNoCut) return;
    Walk::Held& held = walk_.held_in(ring);
    const Value& box = group_.rings[ring].box;
    const int axis = box.image_axis(cut);
    const Range rows = held.box.along[cut];
    const Index kept = held.filled - rows.begin, shift = rows.begin - held.origin;
    if (kept > 0 && rows.end - held.origin <= box.shape[axis]) return;
    held.origin = rows.begin;
    const Tensor to{frame_.address(group_.memory) + start_ + box.buffer.offset, box.place.strides,
                    box.type};
    Shape shape = box.shape;
    for (Index first = 0; first < kept; first += shift) {  // no copy may overlap its source
      shape[axis] = lesser(shift, kept - first);
      run_copy(frame_, shape, to.moved(axis, first + shift), to.moved(axis, first));
    }
  }

  void run(const Member& member, const Box& piece) {
    const Node& planned = *member.node;
    const std::size_t inputs = planned.inputs.size();
    auto* const values = reinterpret_cast<Value*>(notes_ + Walk::bytes_for(group_));
    auto* const uses = reinterpret_cast<Use*>(values + member.operands.size());
    for (std::size_t i = 0; i < member.operands.size(); ++i) {
      Value* value = operand_of(planned, i);
      if (value != nullptr && (value->place.is_piece || i >= inputs)) {
        value = new (values + i) Value(*value);
        value->place.offset += offset_of(member.operands[i], piece, *value);
      }
      if (i < inputs) new (uses + i) Use{value};
    }
    Node node = planned;
    node.inputs = {uses, inputs};
    node.outputs = {values + inputs, planned.outputs.size()};
    PieceAttributes attributes;
    if (has_positions(*node.op)) node.attribute_memory = &attributes;
    shape_piece(member, piece, &Reach::of, node);
    node.op->run(node, frame_);
    if (frame_.worker == 0) stopwatch_.charge(node);
  }

  // In elements, from where the operand was planned to lie.
  std::int64_t offset_of(const Operand& operand, const Box& piece, const Value& value) const {
    const Walk::Held* const held = operand.ring >= 0 ? &walk_.held_in(operand.ring) : nullptr;
    std::int64_t offset = held != nullptr ? start_ / element_bytes(value.type) : 0;
    for (int cut = 0; cut < kCuts; ++cut) {
      const Reach& reach = operand.reach[cut];
      if (reach.axis == kNoAxis) continue;
      const Index origin = held == nullptr                 ? 0
                           : cut == group_.cutting.sliding ? held->origin
                                                           : held->box.along[cut].begin;
      offset += (reach.of(piece.along[cut]).begin - origin) * value.place.strides[reach.axis];
    }
    return offset;
  }

  const Group& group_;
  const Frame& frame_;
  Stopwatch& stopwatch_;
  std::int64_t start_;  // of the worker's part of the group's memory, in bytes
  std::byte* notes_;
  Walk walk_;
};

Frame frame_for(int worker, const Group& group, const Plan& plan, Frame frame) {
  if (group.workers == 1) return frame;
  const std::int64_t bytes = plan.footprint.worker_scratch_bytes;
  frame.workers = 1;
  frame.worker = worker;
  frame.context.workspace = frame.scratch() + worker * bytes;
  frame.context.workspace_bytes = static_cast<std::size_t>(bytes);
  if (worker > 0) frame.context.phase_times = nullptr;
  return frame;
}

}  // namespace

std::int64_t bytes_of_notes(const Group& group) {
  std::size_t operands = 0;
  for (const Member& member : group.members) operands = greater(operands, member.operands.size());
  return Walk::bytes_for(group) +
         whole_lines(static_cast<std::int64_t>(operands * (sizeof(Value) + sizeof(Use))));
}

void run_group(const FusedGroup& any, const Plan& plan, const Frame& frame, Stopwatch& stopwatch) {
  const auto& group = static_cast<const Group&>(any);
  const Range all{0, std::ssize(group.members)};
  // Each worker takes its first task through some of the members, and perhaps its others through
  // all.
  const auto run_tasks = [&](Range of_first, bool takes_others) {
    const auto work = [&](int worker, WorkQueue tasks) {
      Frame own = frame_for(worker, group, plan, frame);
      for (Index task = tasks.next(); task != WorkQueue::kEmpty; task = tasks.next()) {
        Task(group, task, own, stopwatch).run(own.round == 0 ? of_first : all);
        if (!takes_others || wants_stop(own.context)) return;
        ++own.round;
      }
    };
    const Team team(frame.context, group.workers);
    const Index tasks = group.cutting.tasks(), tapers = group.cutting.tapers;
    if (tapers > 1) return team.distribute(tasks, tasks - tasks / tapers, work);
    team.distribute(
        tasks, group.sums_by_worker ? Assignment::kFixed : Assignment::kLastQuarterOnDemand, work);
  };
  // A member that runs once may need the first piece of those before it, so the workers meet there.
  Range waiting;
  for (; waiting.end < all.end; ++waiting.end) {
    const Member& member = group.members[waiting.end];
    if (!member.runs_once) continue;
    if (waiting.size() > 0) run_tasks(waiting, /*takes_others=*/false);
    member.node->op->run(*member.node, frame);
    stopwatch.charge(*member.node);
    waiting.begin = waiting.end + 1;
  }
  run_tasks(waiting, /*takes_others=*/true);
  for (const Member& member : group.members) {
    const Node& node = *member.node;
    if (node.op->join_sums == nullptr || !node.is_split()) continue;
    node.op->join_sums(node, frame);
    stopwatch.charge(node);
  }
}

}  // namespace specconv::passes
