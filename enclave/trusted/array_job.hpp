// Runs a network of arrays on one query.
#pragma once

#include "formats/array_network.hpp"
#include "trusted/model.hpp"
#include "trusted/workers.hpp"

namespace specconv::enclave {

class ArrayJob {
 public:
  ArrayJob(Model& model, StreamReader& query, Workers workers)
      : model_(model), query_(query), workers_(workers) {}

  // Reads the shapes of the query's arrays, and plans for those.
  sc_status plan(sc_error* error);

  // These follow from the plan.
  std::uint64_t answers_body_bytes() const;
  std::uint64_t heap_bytes() const;

  // Reads the arrays and the weights, and runs the network.
  sc_status run(sc_error* error);
  sc_status write(StreamWriter& answers, sc_error* error) const;

 private:
  // The shapes of some arrays, and their elements in one block.
  struct Arrays {
    std::size_t count = 0;
    Private<StoredShape> shapes;
    std::uint64_t elements_bytes = 0;
    Private<std::uint8_t> elements;
    Private<void*> starts;

    sc_status measure(sc_error* error);
    // `starts` gets room for `spare` more.
    sc_status allocate(std::size_t spare, sc_error* error);
    std::uint64_t bytes_of(std::size_t array) const {
      return shapes.get()[array].bytes().value_or(0);
    }
    std::uint64_t stored_bytes() const;
  };

  sc_status read_shapes(sc_error* error);

  Model& model_;
  StreamReader& query_;
  Workers workers_;
  ArrayNetwork network_;
  sc_graph_plan* plan_ = nullptr;
  Arrays inputs_, outputs_;
};

// For a model that is about to be sealed.
sc_status check_array_network(const Model& model, sc_error* error);

}  // namespace specconv::enclave
