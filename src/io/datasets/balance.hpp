// Drawing images so that each class comes equally often, however few images it has.
#pragma once

#include "io/models/model.hpp"

namespace specconv::io {

class BalancedDraws {
 public:
  BalancedDraws(const std::vector<std::int32_t>& labels, std::uint64_t seed);

  // Whether the largest class has half as many images again as the smallest, or more.
  bool are_needed() const { return 2 * classes_.back().size() >= 3 * classes_.front().size(); }

  // So many draws in a row reach every image.
  std::int64_t round() const { return std::ssize(classes_.back()) * std::ssize(classes_); }

  // So many draws reach every image of the median class, or of the smaller of the middle two.
  std::int64_t median_round() const {
    return std::ssize(classes_[(classes_.size() - 1) / 2]) * std::ssize(classes_);
  }

  // The classes take turns, and each goes through its own images again and again.
  std::uint32_t image(std::int64_t draw) const {
    const std::vector<std::uint32_t>& members = classes_[draw % classes_.size()];
    return members[draw / classes_.size() % members.size()];
  }

 private:
  std::vector<std::vector<std::uint32_t>> classes_;  // those that have images, the smallest first
};

// The draws for a run, or nothing if it takes each image once in an epoch.
std::optional<BalancedDraws> balanced_draws(const Run& run,
                                            const std::vector<std::int32_t>& labels);

}  // namespace specconv::io
