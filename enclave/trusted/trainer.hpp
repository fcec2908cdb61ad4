// Trains a classifier by its recipe, on the images of a training stream.
#pragma once

#include "trusted/classifier.hpp"

namespace specconv::enclave {

// A step follows from the model's seeds and its number, so a resumed run repeats it.
class Trainer {
 public:
  Trainer(Model& model, StreamReader& stream, Workers workers)
      : model_(model), stream_(stream), workers_(workers) {}

  // Checks the layers, the recipe and the heap, and loads the weights. A model with no steps left
  // is checked for prediction.
  sc_status prepare(sc_error* error);
  sc_status step(sc_error* error);

 private:
  sc_status check_course(sc_error* error) const;
  sc_status prepare_finished(sc_error* error);
  sc_status randomize(sc_error* error);
  sc_status gather(std::int64_t& count, sc_error* error);
  std::int64_t steps_per_epoch() const {
    return model_.head().course.steps / stream_.header().epochs;
  }

  Model& model_;
  StreamReader& stream_;
  Workers workers_;
  Classifier whole_, head_alone_;  // the second trains only from the head's layer on
  sc_context context_ = SC_CONTEXT_INIT;
  std::int64_t ordered_epoch_ = -1;
  Private<std::byte> workspace_;
  Private<std::uint32_t> order_;  // of records
  Private<std::uint8_t> pixels_, spare_;
  Private<std::int32_t> labels_;
};

}  // namespace specconv::enclave
