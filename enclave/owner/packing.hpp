// Between a model and the body of a stream.
#pragma once

#include "formats/model.hpp"
#include "io/models/model.hpp"

namespace specconv::enclave {

// The parts of a body, as formats/model.hpp lays them out, without the moments.
struct PackedModel {
  ModelHead head;
  std::string layers, connections, graphs, notes, weights;

  static PackedModel from_body(std::string_view body, const StreamHeader& stream);
  // Writes the parts' sizes into the head, and throws if one is past its limit.
  void measure();
  std::string body() const;
};

// A model's description and classes, from its notes. No notes stand for LeNet-5 of version 1.
io::Model read_notes(std::string_view notes);

// With a course of no steps, the enclave only checks and seals the model.
PackedModel pack(const io::Model& model, const net::Course& course = {},
                 std::uint64_t dropout_seed = 0, std::uint64_t open_seed = 0);
io::Model unpack(const PackedModel& packed);

}  // namespace specconv::enclave
