// A network that takes and gives arrays: a graph whose first inputs are the query's arrays, and
// whose other inputs are its weights. Planning reads no input, so it never sees a secret.
//
// The owner's program makes the enclave's own checks, so that a refusal comes before a stream is
// sent.
#pragma once

#include "formats/graph.hpp"
#include "formats/model.hpp"

namespace specconv::enclave {

class ArrayNetwork {
 public:
  // Reads the graph, and checks that its last inputs are exactly the weights that the head counts.
  // The records must outlive this.
  sc_status open(const ModelHead& head, const std::uint8_t* records, sc_error* error);

  const sc_graph& graph() const { return graph_; }
  std::span<const sc_tensor> arrays() const { return inputs().first(array_count_); }
  std::span<const sc_tensor> weights() const { return inputs().subspan(array_count_); }

  // Refuses a network that no query could run obliviously.
  sc_status check(sc_error* error);

  // `shapes` has one for each of arrays(). The plan lives as long as this does.
  sc_status plan(const StoredShape* shapes, const sc_machine& machine, sc_graph_plan*& plan,
                 sc_error* error);

  const WipedHeap& heap() const { return heap_; }

 private:
  std::span<const sc_tensor> inputs() const {
    return {graph_.inputs, static_cast<std::size_t>(graph_.input_count)};
  }
  sc_status try_likely_sizes(sc_error* error);

  WipedHeap heap_;
  sc_graph graph_ = SC_GRAPH_INIT;
  std::size_t array_count_ = 0;
};

// Of a tensor whose shape has been checked.
inline std::uint64_t bytes_in(const sc_tensor& tensor) {
  return StoredShape::of(tensor).bytes().value_or(0);
}

}  // namespace specconv::enclave
