// The primitives that take quantised tensors an element at a time.
#include "ops/primitives/quantized.hpp"

#include "ops/primitives/loops.hpp"

namespace specconv::ops {
namespace {

using kernels::Int8Kernels;
using kernels::MapMatrices;

// Calls body(kernels, extent, matrices of the first so many inputs and of the output).
template <class Body>
void run_blocks(const Node& node, const Frame& frame, int inputs, const Body& body) {
  const auto input = [&](int i) { return i < inputs ? broadcast_input(frame, node, i) : Tensor{}; };
  const Tensor out = tensor_of(frame, node.output()), a = input(kA), b = input(kB), c = input(kC);
  const Int8Kernels& table = kernels::int8_kernels_for(frame.target.machine);
  const LoopNest nest(node.output().shape, {out.strides, a.strides, b.strides, c.strides});
  nest.run(frame.context, frame.workers, [&](int, const LoopNest::Block& block) {
    body(table, block.extent,
         MapMatrices{block.matrix(1, a), block.matrix(2, b), block.matrix(3, c),
                     block.matrix(0, out)});
  });
}

void convert(const Node& node, const Frame& frame) {
  run_blocks(node, frame, 3, [&](const Int8Kernels& table, Extent extent, const MapMatrices& all) {
    (node.op == &kQuantize ? table.quantize : table.dequantize)(extent, all);
  });
}

void look_up(const Node& node, const Frame& frame) {
  const auto* const entries = reinterpret_cast<const std::uint8_t*>(frame.address(node.input(kB)));
  run_blocks(node, frame, 1, [&](const Int8Kernels& table, Extent extent, const MapMatrices& all) {
    table.look_up(entries, extent, all.a, all.out);
  });
}

void combine(const Node& node, const Frame& frame) {
  run_blocks(node, frame, 2, [&](const Int8Kernels& table, Extent extent, const MapMatrices& all) {
    table.combine(node.attributes<ByteFormula>(), extent, all);
  });
}

void place(const Node& node) {
  const int axis =
      node.op == &kByteFormula ? axis_to_follow(node, node.output()) : fastest_axis(node.input());
  for (const Use& use : node.inputs) try_overwriting(use.value, node.output(), axis);
  give_own_memory(node.output(), axis);
}

constexpr Operator elementwise(const char* name, Operator::Routine run, bool can_fold = true,
                               std::size_t attribute_bytes = 0) {
  return {.name = name,
          .attribute_bytes = attribute_bytes,
          .request = [](const Node& node) { request_alike(node, node.output()); },
          .place = place,
          .writes_any_strides = true,
          .can_fold = can_fold,
          .run = run};
}

}  // namespace

constexpr Operator kQuantize = elementwise("Quantize", convert);
constexpr Operator kDequantize = elementwise("Dequantize", convert);
constexpr Operator kDequantizeWeights = elementwise("Dequantize", convert, /*can_fold=*/false);
constexpr Operator kLookUp = elementwise("LookUp", look_up);
constexpr Operator kByteFormula = elementwise("ByteFormula", combine, true, sizeof(ByteFormula));

}  // namespace specconv::ops
