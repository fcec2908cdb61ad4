#include "ops/rewrites.hpp"

#include "base/text.hpp"
#include "ops/operators.hpp"

namespace specconv::ops {
namespace {

// By name, since naming the operator itself would link it.
bool is(const Node& node, const char* op) { return same(node.op->name, op); }

// The node that writes `value`, if it is an `op` and the value has one reader.
Node* sole_producer(const Value& value, const char* op) {
  const bool fits = !value.is_weights() && is(*value.producer, op);
  return fits && value.readers->next == nullptr ? value.producer : nullptr;
}

// The same for a normalisation that does not yet end in a ReLU.
Node* open_normalization(const Value& value) {
  Node* norm = sole_producer(value, "BatchNormalization");
  return norm != nullptr && !norm->attributes<BatchNormalization>().relu ? norm : nullptr;
}

}  // namespace

bool fuse_add_into_normalization(Graph& graph, Node& add) {
  if (!is(add, "Add")) return false;
  // Only the later term can absorb the addition: by then the other has been computed.
  const int later = add.input(1).producer->position > add.input(0).producer->position ? 1 : 0;
  Node* norm = open_normalization(add.input(later));
  if (norm == nullptr || norm->has_input(BatchNormalization::kResidual)) return false;
  norm->inputs[BatchNormalization::kResidual].value = &add.input(1 - later);
  norm->output().needs_grad = add.output().needs_grad;
  graph.bypass(add, norm->output());
  return true;
}

bool fuse_relu_into_normalization(Graph& graph, Node& relu) {
  Node* norm = is(relu, "Relu") ? open_normalization(relu.input()) : nullptr;
  if (norm == nullptr) return false;
  norm->attributes<BatchNormalization>().relu = true;
  graph.bypass(relu, norm->output());
  return true;
}

bool fuse_relu_into_max_pool(Graph& graph, Node& pool) {
  Node* relu = is(pool, "MaxPool") ? sole_producer(pool.input(), "Relu") : nullptr;
  if (relu == nullptr) return false;
  pool.attributes<Pooling>().after_relu = true;
  graph.bypass(*relu, relu->input());
  return true;
}

bool use_dense_in_shards(Graph&, Node& conv) {
  if (conv.op != &kConv || conv.input().layout != Layout::kShard || !is_matrix_product(conv)) {
    return false;
  }
  conv.op = &kDense;
  return true;
}

}  // namespace specconv::ops
