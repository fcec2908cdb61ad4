// Takes a model's run forward, one batch at a time.
#pragma once

#include <vector>

#include "io/datasets/balance.hpp"
#include "io/datasets/data_set.hpp"
#include "io/models/model.hpp"

namespace specconv::cli {

// Everything that a step does follows from the run's seed and step, so a resumed run repeats it.
class Trainer {
 public:
  Trainer(io::Model& model, const io::Images& images, bool profile);

  std::int64_t steps_per_epoch() const { return steps_per_epoch_; }
  std::int64_t steps() const { return course_.steps; }
  bool balances() const { return draws_.has_value(); }
  const io::Network& network() const { return network_; }
  const std::vector<double>& layer_times() const { return layer_times_; }
  double images_per_second() const;
  double recent_loss() const { return recent_loss_; }

  void step();

 private:
  std::int64_t gather_batch();

  io::Values& weights_;
  io::Run& run_;
  const io::Images& images_;
  specconv::net::Course course_;
  io::Network network_;
  std::optional<io::Network> head_network_;  // trains only the head
  std::int64_t steps_per_epoch_;
  std::int64_t ordered_epoch_ = -1;
  std::optional<io::BalancedDraws> draws_;
  std::vector<std::uint32_t> order_;
  std::vector<std::uint8_t> pixels_, spare_;
  std::vector<std::int32_t> labels_;
  std::vector<double> layer_times_;
  double seconds_ = 0, images_seen_ = 0, recent_loss_ = 0;
};

}  // namespace specconv::cli
