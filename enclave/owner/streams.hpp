// The owner's end of the streams. It runs on a machine that the owner trusts, without SGX.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "io/datasets/data_set.hpp"
#include "owner/pem.hpp"

namespace specconv::enclave {

inline constexpr io::ImageShape kImageShape = {1, kImageSide, kImageSide};

// Deals the images into batches at random. The images have kImageShape.
std::string encrypt_training(const Channel& channel, const io::Images& images,
                             std::uint32_t epochs);

// `pixels` is whole images, which keep their order.
std::string encrypt_query(const Channel& channel, std::span<const std::uint8_t> pixels);

// Returns only if all of the answers are authentic, and are to this query.
std::vector<Logits> decrypt_answers(const Channel& channel, std::string_view answers,
                                    std::string_view query);

}  // namespace specconv::enclave
