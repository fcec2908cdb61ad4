#include "formats/model.hpp"

#include "base/failure.hpp"

namespace specconv::enclave {
namespace {

constexpr std::int64_t kMostShift = 4096;

bool has_possible_sizes(const ModelHead& head) {
  const bool has_possible_layers = head.layer_count >= 1 && head.layer_count <= SC_MAX_LAYERS &&
                                   head.class_count >= 1 && head.class_count <= SC_MAX_ACTIVATIONS;
  return (head.takes_arrays() || has_possible_layers) &&
         head.connections_bytes <= kMaxConnectionBytes && head.graphs_bytes <= kMaxGraphsBytes &&
         head.notes_bytes <= kMaxNotesBytes && head.weights_bytes <= kMaxWeightsBytes &&
         head.moments_bytes <= 2 * head.weights_bytes;
}

// The core checks the optimiser's numbers.
bool has_possible_course(const ModelHead& head) {
  const net::Course& course = head.course;
  if (head.takes_arrays()) return head.step == 0 && course.steps == 0;
  return head.step >= 0 && head.step <= course.steps && course.head_steps >= 0 &&
         head.head_layer >= 0 && head.head_layer < head.layer_count && course.batch >= 1 &&
         course.batch <= SC_MAX_BATCH && course.shift >= 0 && course.shift <= kMostShift &&
         course.crop >= 0.01 && course.crop <= 1;
}

}  // namespace

sc_status check_head(const ModelHead& head, const StreamHeader& stream, sc_error* error) {
  if (!has_possible_sizes(head) || head.body_bytes(stream.preamble.version) != stream.body_bytes) {
    return Failure(error, SC_INVALID_SHAPE)
           << "the sizes that the model gives do not fit its " << stream.body_bytes << " bytes";
  }
  if (!has_possible_course(head)) {
    return Failure(error, SC_INVALID_ARGUMENT) << "the model's recipe is out of range";
  }
  return SC_OK;
}

}  // namespace specconv::enclave
