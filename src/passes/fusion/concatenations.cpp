#include "passes/fusion/fusion.hpp"

namespace specconv::passes {
namespace {

// Longer ones are left alone, so that the search stays quick.
constexpr std::size_t kMostParts = 128;

int axis_of(const Node& concat) { return concat.attributes<Concat>().axis; }

void replace_parts(Node& concat, std::size_t first, std::size_t count, Value& whole) {
  const std::span<Use> parts = concat.inputs;
  Graph::connect(parts[first], &whole);
  for (std::size_t i = first + 1; i < parts.size(); ++i) {
    const std::size_t from = i + count - 1;
    Graph::connect(parts[i], from < parts.size() ? parts[from].value : nullptr);
  }
  concat.inputs = parts.first(parts.size() - count + 1);
}

// A dense block joins all earlier results for each layer. This way, each is written once.
bool reuse_prefix(Node& concat) {
  std::size_t tries = kMostParts;
  for (const Use* use = concat.input().readers; use != nullptr && tries-- > 0; use = use->next) {
    const Node& other = *use->reader;
    const std::size_t count = other.inputs.size();
    if (other.op != concat.op || other.position >= concat.position) continue;
    bool is_prefix =
        axis_of(other) == axis_of(concat) && count > 1 && count <= concat.inputs.size();
    for (std::size_t i = 0; is_prefix && i < count; ++i) {
      is_prefix = other.inputs[i].value == concat.inputs[i].value;
    }
    if (!is_prefix) continue;
    replace_parts(concat, 0, count, other.output());
    return true;
  }
  return false;
}

// The value that `part` is a run of, from `start` along the axis, or null.
Value* sliced_from(const Value& part, int axis, std::int64_t start) {
  const Node* const node = written_by(kView, part);
  if (node == nullptr) return nullptr;
  const auto& view = node->attributes<View>();
  bool is_run = !view.stops_gradient &&
                collapsed(part.shape, 1U << axis) == collapsed(node->input().shape, 1U << axis);
  for (int a = 0; a < part.shape.rank; ++a) {
    is_run &=
        view.sources[a] == a && view.steps[a] == 1 && view.starts[a] == (a == axis ? start : 0);
  }
  return is_run ? &node->input() : nullptr;
}

void undo_split(Node& concat, std::size_t first) {
  const int axis = axis_of(concat);
  Value* const whole = sliced_from(*concat.inputs[first].value, axis, 0);
  std::int64_t covered = 0;
  for (std::size_t i = first; whole != nullptr && i < concat.inputs.size(); ++i) {
    const Value& part = *concat.inputs[i].value;
    if (sliced_from(part, axis, covered) != whole) return;
    covered += part.shape[axis];
    if (covered == whole->shape[axis]) return replace_parts(concat, first, i + 1 - first, *whole);
  }
}

}  // namespace

void join_parts(Builder&, Node& node) {
  if (node.op != &kConcat || node.inputs.size() > kMostParts) return;
  for (std::size_t first = 0; first < node.inputs.size(); ++first) undo_split(node, first);
  while (reuse_prefix(node)) {
  }
}

}  // namespace specconv::passes
