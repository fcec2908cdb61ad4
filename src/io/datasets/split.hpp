// Which images are for training, and which for testing.
#pragma once

#include "io/datasets/data_set.hpp"

namespace specconv::io {

// Stored models hold these ids, so the hash must never change.
ImageId image_id(const ImageView& image);

std::int64_t count_trained(const Images& images, const TrainingRecord& record);
void remove_trained(Images& images, const TrainingRecord& record);

// Moves about a fifth of undivided data to its test part, but no image of the record. An image's
// own pixels decide, so it stays on its side whatever the seed, and whatever else is in the data.
// Only a class that would have no test image, or no training image, has one moved.
void hold_out(DataSet& data, const TrainingRecord& record);

// Moves a fifth of each class, as runs did before DataRules::kCurrent.
void hold_out_by_seed(DataSet& data, std::uint64_t seed);

}  // namespace specconv::io
