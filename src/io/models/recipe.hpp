// How a network is trained: the "training" object of a description.
#pragma once

#include <specconv/net.h>

#include <cstdint>
#include <nlohmann/json_fwd.hpp>

#include "net/course.hpp"

namespace specconv::io {

struct Recipe {
  enum Schedule : std::int32_t { kOneCycle, kConstant };

  std::int64_t epochs = 10;
  std::int64_t min_steps = 0;  // small data gets more epochs, to reach this
  std::int64_t batch = 128;
  std::int32_t optimizer = SC_OPTIMIZER_ADAMW;
  double learning_rate = 3e-3;  // the schedule's peak
  double weight_decay = 0.05;
  double momentum = 0.9;
  std::int32_t schedule = kOneCycle;
  bool shuffle = true;
  bool balance = true;     // shuffling draws uneven classes equally often
  std::int64_t shift = 0;  // in pixels, each way
  bool flip = false;
  double crop = 1;              // the least share of its area that a training image is cut to
  std::int64_t head_steps = 0;  // the first steps train only the last layer with kernels
  double head_learning_rate = 5e-3;
  sc_dtype dtype = SC_FLOAT32;

  net::Course course(std::int64_t images) const;
  int moment_count() const { return course(0).moment_count(); }
};

// Changes the fields that `object` has.
void read_recipe(const nlohmann::json& object, Recipe& recipe);
nlohmann::json recipe_json(const Recipe& recipe);

}  // namespace specconv::io
