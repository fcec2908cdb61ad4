// Between a model and the body of a stream.
#pragma once

#include "formats/model.hpp"
#include "io/models/model.hpp"

namespace specconv::enclave {

// A model's description and classes, from its notes. No notes stand for LeNet-5 of version 1.
io::Model read_notes(std::string_view notes);

// With a course of no steps, the enclave only seals it.
std::string pack(const io::Model& model, const net::Course& course, std::uint64_t dropout_seed,
                 std::uint64_t open_seed);
io::Model unpack(std::string_view body);

}  // namespace specconv::enclave
