// One self-contained HTML page about a model, without scripts.
#pragma once

#include "scoring.hpp"

namespace specconv::cli {

struct Report {
  const io::Model& model;
  const io::DataSet& data;
  const Scores& scores;  // of the data's test part
  const Timings& timings;
  bool timed_training;
};

// Checks that a report may be written to `path`, if that is not empty. Even `force` does not let it
// take the model's place.
void check_report_path(const std::string& path, const std::string& model,
                       const std::vector<std::string>& inputs, bool force);

void write_report(const io::Path& path, const Report& report);

}  // namespace specconv::cli
