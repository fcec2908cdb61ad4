#include "passes/groups/piece.hpp"

#include <utility>

namespace specconv::passes {
namespace {

// Windows lie at the `coarse` positions, and their taps on the `fine` ones.
void pad_for(Window& window, int axis, Range fine, Range coarse) {
  if (axis < 2 || axis - 2 >= window.rank) return;
  Window::Axis& along = window.axis[axis - 2];
  const std::int64_t start = coarse.begin * along.stride - along.before;
  const std::int64_t end = start + (coarse.size() - 1) * along.stride + along.reach();
  along.before = fine.begin - start;
  along.after = greater<std::int64_t>(end - fine.end, 0);
}

void find_shifted_taps(const void* rule, Range positions, std::int32_t* indices, double* weights) {
  const auto& [own, whole, first_output, first_input] =
      *static_cast<const PieceAttributes::ShiftedResample*>(rule);
  whole->find_taps(whole->rule, {first_output + positions.begin, first_output + positions.end},
                   indices, weights);
  for (Index i = 0; i < positions.size() * own.taps; ++i)
    indices[i] -= static_cast<std::int32_t>(first_input);
}

void move_attributes(const Member& member, int cut, Range piece, Range met, const Node& node) {
  const int axis = member.outputs()[0].reach[cut].axis;
  if (node.op == &kConv) {
    auto& conv = node.attributes<Conv>();
    if (conv.kind == Conv::Kind::kTransposed) std::swap(piece, met);
    pad_for(conv.window, axis, met, piece);
  } else if (node.op == &kPool) {
    // A last window may overhang the padding, and only the padding counts.
    Window& window = node.attributes<Pooling>().window;
    const Window whole = window;
    pad_for(window, axis, met, piece);
    if (axis >= 2) window.axis[axis - 2].after = whole.axis[axis - 2].after;
  } else if (node.op == &kProgram) {
    node.attributes<Program>().shape[greater(axis, 0)] = piece.size();
  } else if (auto& shifted = node.attributes<PieceAttributes::ShiftedResample>();
             axis == shifted.own.axis) {
    shifted = {shifted.own, static_cast<const Resample*>(member.attributes), piece.begin,
               met.begin};
    shifted.own.rule = &shifted;
    shifted.own.find_taps = find_shifted_taps;
  }
}

}  // namespace

bool has_positions(const Operator& op) {
  return &op == &kConv || &op == &kPool || &op == &kProgram || &op == &kResample;
}

void shape_piece(const Member& member, const Box& piece, Met met, const Node& node) {
  const bool moves = has_positions(*node.op);
  if (moves) __builtin_memcpy(node.attribute_memory, member.attributes, node.op->attribute_bytes);
  for (int cut = 0; cut < kCuts; ++cut) {
    bool is_cut = false;
    for (std::size_t i = 0; i < member.operands.size(); ++i) {
      const Reach& reach = member.operands[i].reach[cut];
      if (reach.axis == kNoAxis) continue;
      operand_of(node, i)->shape[reach.axis] = (reach.*met)(piece.along[cut]).size();
      is_cut = true;
    }
    if (is_cut && moves) {
      move_attributes(member, cut, piece.along[cut],
                      (member.operands[0].reach[cut].*met)(piece.along[cut]), node);
    }
  }
}

}  // namespace specconv::passes
