// From the options about data to a request, and what the command says of the data that came.
#pragma once

#include "commands.hpp"
#include "io/datasets/data_set.hpp"
#include "io/models/model.hpp"

namespace specconv::cli {

// For the images as a trained model takes them.
io::DataRequest data_request(const DataOptions& options, const io::Model& model);

// A model stores its options about data. with_kept() uses those wherever none was given.
io::DataChoices choices_to_keep(const DataOptions& options);
DataOptions with_kept(DataOptions given, const io::DataChoices& kept);

// The first release read EMNIST sideways, and its models do not say whether they learnt from it.
void refuse_emnist_for_first_release(const std::string& file, const io::Model& model);

void note_remarks(const io::DataSet& data);

// The format, the parts and the classes, so that a misreading shows before any time is spent.
void note_layout(const io::DataSet& data);

}  // namespace specconv::cli
