// The owner's end of the streams. It runs on a machine that the owner trusts, without SGX.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "io/datasets/data_set.hpp"
#include "io/models/model.hpp"
#include "owner/pem.hpp"

namespace specconv::enclave {

// Like the data that it holds, it need not fit in memory.
struct EncryptedFile {
  io::Pixels contents;

  std::string_view bytes() const {
    return {reinterpret_cast<const char*>(contents.data()), contents.size()};
  }
};

// From the system's secure source.
std::uint64_t draw_seed();

// The model has a run, whose recipe goes with it. The images are dealt into records at random.
EncryptedFile encrypt_training(const Channel& channel, const io::Model& model,
                               const io::Images& images);

// A training stream without images.
EncryptedFile encrypt_model(const Channel& channel, const io::Model& model);

// `pixels` is whole images, which keep their order. If `training` is not zeros, only the model from
// the training stream of that id will answer.
EncryptedFile encrypt_query(const Channel& channel, std::span<const std::uint8_t> pixels,
                            io::ImageShape shape, const StreamId& training = {});

// The model in a training stream or a stream of weights.
io::Model decrypt_model(const Channel& channel, std::string_view file, Kind kind);

struct Answers {
  io::Model model;  // without weights
  std::vector<std::vector<float>> logits;
};

// Returns only if all of the answers are authentic, and are to this query.
Answers decrypt_answers(const Channel& channel, std::string_view answers, std::string_view query);

}  // namespace specconv::enclave
