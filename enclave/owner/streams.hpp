// The owner's end of the streams. It runs on a machine that the owner trusts, without SGX.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "io/datasets/data_set.hpp"
#include "owner/array_packing.hpp"
#include "owner/pem.hpp"

namespace specconv::enclave {

// As with a data set's pixels, its contents may be larger than the machine's memory.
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
EncryptedFile encrypt_model(const Channel& channel, const PackedModel& model);

// Only the model that came in `training` answers these. `pixels` is whole images, which keep their
// order.
EncryptedFile encrypt_query(const Channel& channel, std::span<const std::uint8_t> pixels,
                            io::ImageShape shape, const StreamHeader& training);
EncryptedFile encrypt_query(const Channel& channel, const PackedModel& network,
                            const std::vector<Array>& inputs, const StreamHeader& training);

// Whether a stream of weights names this training stream. Decrypting it then proves that.
bool comes_from(const StreamHeader& weights, const StreamHeader& training);

// The model in a stream of weights, or in a training stream that is not of version 1.
PackedModel decrypt_model(const Channel& channel, std::string_view file, Kind kind);

struct Answers {
  io::Model model;  // without weights or graphs
  Omissions omissions;
  std::vector<std::vector<float>> logits;
};

// These return only if all of the answers are authentic, and are to this query.
Answers decrypt_answers(const Channel& channel, std::string_view answers, std::string_view query);
Outputs decrypt_outputs(const Channel& channel, std::string_view answers, std::string_view query);

}  // namespace specconv::enclave
