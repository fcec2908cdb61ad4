// The .npy files of `specconv-owner query` and `read`. Each is given as FILE, in the order of the
// network's inputs or outputs, or as NAME=FILE.
#pragma once

#include "owner/array_packing.hpp"

namespace specconv::enclave {

std::vector<Array> read_inputs(const Names& inputs, const std::vector<std::string>& words);

// Outputs that are given by name may be left out. Writes nothing if any of the files exists, and
// prints a JSON line for each that it writes.
void write_outputs(const Outputs& outputs, const std::vector<std::string>& words);

}  // namespace specconv::enclave
