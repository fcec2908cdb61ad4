// One self-contained HTML page about a model, without scripts.
#pragma once

#include "io/output_file.hpp"
#include "scoring.hpp"

namespace specconv::cli {

struct Report {
  const io::Model& model;
  const io::DataSet& data;
  const Scores& scores;  // of the data's test part
  const Timings& timings;
  bool timed_training;
  bool is_test = true;  // or else the model did, or may have, trained on the images
};

// Claims and checks `path`, or returns null if it is empty. Even `force` does not let a report take
// the model's place.
std::unique_ptr<io::OutputFile> open_report(const std::string& path, const std::string& model,
                                            const std::vector<std::string>& inputs, bool force);

std::string report_page(const Report& report);

}  // namespace specconv::cli
