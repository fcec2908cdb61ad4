// The images that `eval` scores: those of the data that the model did not train on.
#pragma once

#include "data.hpp"

namespace specconv::cli {

struct TestImages {
  io::DataSet data;  // the images are in data.test
  bool are_unseen;   // or else the model did, or may have, trained on them
};

TestImages load_test_images(const DataOptions& options, const io::Model& model);

}  // namespace specconv::cli
