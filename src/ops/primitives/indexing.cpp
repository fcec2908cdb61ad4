// Reads and writes a table at indices that may come from the data.
#include <algorithm>

#include "ops/primitives/loops.hpp"
#include "ops/primitives/typed.hpp"

namespace specconv::ops {
namespace {

constexpr Index kMostOffsets = sizeof(Index) == 8 ? 512 : 32;

// The elements of a table and of the picked tensor that meet.
class Pairs {
 public:
  Pairs(const Node& node, const Frame& frame, const Value& table, const Value& picked)
      : node_(node),
        frame_(frame),
        kernels_(kernels::typed_kernels_for(frame.target.machine.isa)),
        table_(table),
        picked_(picked),
        index_count_(static_cast<int>(node.inputs.size()) - (node.op == &kScatter ? 2 : 1)) {}

  void run(int workers) const {
    Strides strides[kIndices + kMaxRank] = {picked_.place.strides};
    for (int axis = 0; axis < picked_.shape.rank; ++axis) {
      const int source = node_.attributes<Indexing>().sources[axis];
      if (source != View::kRepeats) strides[kTable][axis] = table_.place.strides[source];
    }
    for (int i = 0; i < index_count_; ++i)
      strides[kIndices + i] = broadcast_strides(node_.input(1 + i), picked_.shape);
    const LoopNest nest(picked_.shape, std::span(strides, kIndices + index_count_));
    nest.run(frame_.context, workers, [&](int, const LoopNest::Block& block) { run_block(block); });
  }

 private:
  enum { kPicked, kTable, kIndices };

  // Where no index changes along the rows, or along the columns, those share their offsets.
  void run_block(const LoopNest::Block& block) const {
    bool varies_by_row = false, varies_by_column = false;
    for (int i = kIndices; i < kIndices + index_count_; ++i) {
      varies_by_row |= block.nest.row_stride(i) != 0;
      varies_by_column |= block.nest.column_stride(i) != 0;
    }
    Extent most = block.extent;
    if (varies_by_column) most.columns = lesser(most.columns, kMostOffsets);
    if (varies_by_row) most.rows = kMostOffsets / (varies_by_column ? most.columns : 1);
    const AnyMatrix table = block.matrix(kTable, tensor_of(frame_, table_)),
                    picked = block.matrix(kPicked, tensor_of(frame_, picked_));
    for_each_block(block.extent, most, [&](Index row, Index column, Extent extent) {
      const Extent distinct{varies_by_row ? extent.rows : 1, varies_by_column ? extent.columns : 1};
      std::int64_t room[kMostOffsets];
      std::fill_n(room, distinct.rows * distinct.columns, 0);
      for (int i = 0; i < index_count_; ++i) {
        const AnyMatrix indices = block.matrix(kIndices + i, tensor_of(frame_, node_.input(1 + i)));
        if (!add_offsets(i, distinct, indices.from(row, column), room)) return;
      }
      const kernels::Matrix<const std::int64_t> offsets{room, varies_by_row ? distinct.columns : 0,
                                                        varies_by_column ? 1 : 0};
      const AnyMatrix whole = table.from(row, column), part = picked.from(row, column);
      if (node_.op == &kGather) return kernels_.gather(extent, offsets, whole, part);
      kernels_.scatter(node_.attributes<Indexing>().join, extent, offsets, whole, part);
    });
  }

  // The indices are read once, so a caller that changes them meanwhile cannot get past the check.
  bool add_offsets(int number, Extent extent, AnyMatrix given, std::int64_t* offsets) const {
    const int axis = node_.attributes<Indexing>().first_axis + number;
    const std::int64_t size = table_.shape[axis];
    const Index count = extent.rows * extent.columns;
    std::int64_t indices[kMostOffsets];
    kernels_.map(Exact::kCast, extent,
                 {given, {}, {}, dense_matrix(indices, SC_ELEMENT_INT64, extent)});
    if (kernels_.locate(count, indices, size, table_.place.strides[axis], offsets)) return true;
    const auto is_outside = [&](std::int64_t index) { return index < -size || index >= size; };
    frame_.report(node_) << "the index " << *std::find_if(indices, indices + count, is_outside)
                         << " is out of range for an axis of " << size;
    return false;
  }

  const Node& node_;
  const Frame& frame_;
  const kernels::TypedKernels& kernels_;
  const Value &table_, &picked_;
  int index_count_;
};

// Whole rows of the table are copied fastest.
void place_gathered(const Node& node) {
  const auto& indexing = node.attributes<Indexing>();
  const int fastest = fastest_axis(node.input());
  int axis = node.output().shape.rank - 1;
  while (axis != kAnyAxis && (indexing.sources[axis] != fastest || fastest == kAnyAxis)) --axis;
  give_own_memory(node.output(), axis);
}

void place_scattered(const Node& node) {
  const int axis = fastest_axis(node.input());
  try_overwriting(&node.input(), node.output(), axis);
  give_own_memory(node.output(), axis);
}

// One worker writes, since indices may repeat.
void scatter(const Node& node, const Frame& frame) {
  const Value& output = node.output();
  const Tensor from = tensor_of(frame, node.input()), to = tensor_of(frame, output);
  if (from.data != to.data) run_copy(frame, output.shape, from, to);
  Pairs(node, frame, output, *node.inputs.back().value).run(1);
}

}  // namespace

constexpr Operator kGather{
    .name = "Gather",
    .attribute_bytes = sizeof(Indexing),
    .place = place_gathered,
    .writes_any_strides = true,
    .run =
        [](const Node& node, const Frame& frame) {
          Pairs(node, frame, node.input(), node.output()).run(frame.workers);
        },
};

constexpr Operator kScatter{
    .name = "Scatter",
    .attribute_bytes = sizeof(Indexing),
    .place = place_scattered,
    .writes_any_strides = true,
    .run = scatter,
};

}  // namespace specconv::ops
