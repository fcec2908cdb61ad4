// Inputs for a graph that is given none: the sizes that the options say, and random values.
#pragma once

#include "graphs.hpp"

namespace specconv::cli {

// Whether --size or --channels has set any of it.
inline bool is_given(const io::ImageShape& image) { return image.channels > 0 || image.width > 0; }

class Trial {
 public:
  // Plans too, if it can. May throw host::ModelError.
  Trial(host::Model& model, const ArrayOptions& options, const io::ImageShape& image = {});

  // The options that must still be given, as advice. All that follows needs this to be empty.
  const std::string& lack() const { return lack_; }
  const std::vector<sc_tensor>& inputs() const { return inputs_; }

  const host::Model::Plan& plan() const { return *plan_; }
  // Finds values that the graph takes.
  void run_first();
  double seconds_of_a_run();

 private:
  sc_tensor& input_named(const std::string& name, const char* option);
  void fill_free_sizes(const io::ImageShape& image);
  void set_values(sc_tensor& input, const std::vector<double>& values);

  host::Model& model_;
  std::vector<sc_tensor> inputs_;
  std::string lack_, guesses_;  // the second has the options that would replace a batch of 1
  std::shared_ptr<host::Model::Plan> plan_;
  std::vector<void*> outputs_;
  host::OwnedGraph storage_;
};

}  // namespace specconv::cli
