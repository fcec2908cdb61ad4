// Between the bodies of streams and a network of arrays, its inputs and its outputs.
#pragma once

#include "io/models/graph.hpp"
#include "owner/npy.hpp"
#include "owner/packing.hpp"

namespace specconv::enclave {

using Names = std::vector<std::string>;

// Throws what the enclave would say if it could not run the graph obliviously. May throw
// host::ModelError.
PackedModel pack_array_network(const io::OnnxFile& file);
// The weights are constants again.
io::OnnxFile unpack_array_network(const PackedModel& packed);

Names input_names(const PackedModel& network);

// The body of a query. Throws unless the network takes arrays of these shapes.
std::string pack_inputs(const PackedModel& network, const std::vector<Array>& inputs);

struct Outputs {
  Names names;
  std::vector<Array> arrays;
};
Outputs unpack_outputs(std::string_view body);

}  // namespace specconv::enclave
