// From `train`'s options to a model that is ready for its next step, and its data.
#pragma once

#include "first_model.hpp"
#include "io/datasets/data_set.hpp"
#include "io/models/model.hpp"

namespace specconv::cli {

struct RunSetup {
  io::Model model;  // with a run
  io::DataSet data;
};

RunSetup start_run(const TrainOptions& options, const CommonOptions& common);
RunSetup resume_run(const TrainOptions& options, const CommonOptions& common);

// Each size comes from the first of the three that gives it.
io::ImageShape input_shape(const io::ImageShape& options, const io::Description& description,
                           io::ImageShape fallback);

// For a description without data: grey, and its smallest size or else 32.
io::ImageShape plain_shape(const io::Description& description);

}  // namespace specconv::cli
