// Gives a group its rings, and its nodes operands with the shapes of their largest pieces.
#include "passes/groups/piece.hpp"
#include "passes/groups/run.hpp"

namespace specconv::passes {
namespace {

// An offset or a stride within `whole`, as it is once the cut axes have shrunk to those of `box`.
std::int64_t squeezed(std::int64_t distance, const Value& whole, const Value& box) {
  std::int64_t result = 0;
  for (int axis = 0; axis < whole.shape.rank; ++axis) {
    if (whole.shape[axis] == 1) continue;
    result += distance / whole.place.strides[axis] % whole.shape[axis] * box.place.strides[axis];
  }
  return result;
}

class Splitter {
 public:
  Splitter(Builder& builder, Group& group) : builder_(builder), group_(group) {}

  void run() {
    find_rings();
    largest_ = builder_.make<Box>(std::ssize(group_.members));
    std::byte* const memory = builder_.take<std::byte>(Walk::bytes_for(group_));
    if (!builder_.ok()) return;
    for (Index task = 0; task < group_.cutting.tasks(); ++task) measure(Walk(group_, task, memory));
    place_rings();
    for (std::size_t m = 0; m < group_.members.size() && builder_.ok(); ++m) {
      if (group_.members[m].node->is_split()) give_pieces(group_.members[m], largest_[m]);
    }
  }

 private:
  // Calls body(member's number, operand, value) for the operands that lie in a ring.
  template <class Body>
  void for_each_in_ring(const Body& body) const {
    for (int m = 0; const Member& member : group_.members) {
      for (std::size_t i = 0; i < member.operands.size(); ++i) {
        Value* const value = operand_of(*member.node, i);
        if (value != nullptr && value->place.owner->place.is_piece)
          body(m, member.operands[i], *value);
      }
      ++m;
    }
  }

  // Until a ring is placed, its box's owner is the value that it stands in for.
  void find_rings() {
    std::size_t count = 0;
    for_each_in_ring([&](int m, Operand&, Value& value) {
      count += value.place.owner == &value && value.producer == group_.members[m].node ? 1 : 0;
    });
    Ring* const rings = builder_.make<Ring>(static_cast<std::int64_t>(count));
    if (rings == nullptr) return;
    for_each_in_ring([&](int m, Operand& operand, Value& value) {
      const Value& owner = *value.place.owner;
      operand.ring = static_cast<int>(group_.rings.size()) - 1;
      while (operand.ring >= 0 && rings[operand.ring].box.place.owner != &owner) --operand.ring;
      if (operand.ring < 0) {
        operand.ring = static_cast<int>(group_.rings.size());
        group_.rings = {rings, group_.rings.size() + 1};
        Value& box = group_.rings.back().box = owner;
        box.buffer = {.born = m};
        for_each_cut_of(box, [&](int, std::int64_t& size) { size = 1; });
      }
      rings[operand.ring].box.buffer.dies = m;
    });
  }

  template <class Body>
  void for_each_cut_of(Value& box, const Body& body) const {
    for (int cut = 0; cut < kCuts; ++cut) {
      const int axis = box.image_axis(cut);
      if (group_.cutting.cuts(cut) && axis != kNoAxis) body(cut, box.shape[axis]);
    }
  }

  void measure(Walk walk) {
    const int sliding = group_.cutting.sliding;
    while (walk.next_band()) {
      ++bands_;
      for (std::size_t m = 0; m < group_.members.size(); ++m) {
        const Box piece = walk.piece_of(m);
        for (int cut = 0; cut < kCuts && !piece.is_empty(); ++cut)
          largest_[m].along[cut].end = greater(largest_[m].along[cut].end, piece.along[cut].size());
      }
      for (std::size_t r = 0; r < group_.rings.size(); ++r) {
        const Walk::Held& held = walk.held_in(r);
        const Index kept = sliding != kNoCut ? held.filled - held.box.along[sliding].begin : 0;
        group_.rings[r].lasts |= kept > 0;
        for_each_cut_of(group_.rings[r].box, [&](int cut, std::int64_t& size) {
          // A ring that keeps more than a band has room for as much again, so that it seldom moves.
          const Index slack = cut == sliding && kept > group_.cutting.band ? kept : 0;
          size = greater<std::int64_t>(size, held.box.along[cut].size() + slack);
        });
      }
    }
  }

  void place_rings() {
    Arena arena;
    for (auto& [box, lasts] : group_.rings) {
      const Value& whole = *box.place.owner;
      for_each_cut_of(box, [&, &box = box](int cut, std::int64_t& size) {
        size = lesser(size, whole.shape[box.image_axis(cut)]);
      });
      box.place.strides = dense_strides(box.shape, fastest_axis(whole));
      arena.add(box.buffer, box.bytes(), lasts ? 0 : box.buffer.born,
                lasts ? INT32_MAX : box.buffer.dies);
    }
    group_.notes = arena.place_all();
    group_.worker_bytes = group_.notes + bytes_of_notes(group_);
    group_.pieces = greater<std::int64_t>(bands_ / group_.workers, 1);
    group_.first_position = group_.members.front().node->position;
    group_.last_position = group_.members.back().node->position;
    group_.run = run_group;
    Value& memory = group_.memory;
    memory = {.shape = {group_.worker_bytes * group_.workers}, .type = SC_ELEMENT_UINT8};
    memory.place.owner = &memory;
    memory.producer = group_.members.front().node;
  }

  void give_pieces(Member& member, Box largest) {
    Node& node = *member.node;
    Value* const pieces = builder_.make<Value>(std::ssize(member.operands));
    if (has_positions(*node.op)) node.attribute_memory = builder_.make<PieceAttributes>();
    if (!builder_.ok()) return;
    for (std::size_t i = 0; i < member.operands.size(); ++i) {
      const Value* const whole = operand_of(node, i);
      if (whole == nullptr) continue;
      const Operand& operand = member.operands[i];
      Value& piece = pieces[i] = *whole;
      piece.place.is_piece = operand.ring >= 0;
      for (const Reach& reach : operand.reach) piece.place.is_piece |= reach.axis != kNoAxis;
      if (operand.ring >= 0) move_to(group_.rings[operand.ring].box, piece);
      if (i < node.inputs.size()) node.inputs[i].value = &piece;
    }
    node.outputs = {pieces + node.inputs.size(), node.outputs.size()};
    if (node.op == &kReshape) node.op = &kReshapedCopy;
    // Under a transposed convolution, this piece meets the most of the input, and every tap.
    for (int cut = 0; cut < kCuts && node.op == &kConv; ++cut) {
      const Reach& reach = member.operands[Conv::kX].reach[cut];
      if (reach.divisor == 1) continue;
      largest.along[cut] = {reach.before,
                            reach.before + greater(largest.along[cut].end, reach.divisor)};
    }
    shape_piece(member, largest, &Reach::beyond_edges, node);
  }

  void move_to(const Value& box, Value& piece) const {
    const Value& whole = *box.place.owner;
    Place& place = piece.place;
    for (int axis = 0; axis < piece.shape.rank; ++axis)
      place.strides[axis] = squeezed(place.strides[axis], whole, box);
    place.offset = squeezed(place.offset, whole, box) + box.buffer.offset / element_bytes(box.type);
    place.owner = &group_.memory;
  }

  Builder& builder_;
  Group& group_;
  Box* largest_ = nullptr;  // of each member's pieces, from 0
  std::int64_t bands_ = 0;
};

}  // namespace

void split(Builder& builder, Group& group) { Splitter(builder, group).run(); }

}  // namespace specconv::passes
