#include "io/datasets/balance.hpp"

#include <specconv/net.h>

#include <algorithm>
#include <map>

namespace specconv::io {

BalancedDraws::BalancedDraws(const std::vector<std::int32_t>& labels, std::uint64_t seed) {
  // Neighbouring files are often alike, and an epoch may draw only part of a large class.
  std::vector<std::uint32_t> order(labels.size());
  sc_shuffle(order.data(), static_cast<std::uint32_t>(order.size()), seed, 0);
  std::map<std::int32_t, std::vector<std::uint32_t>> by_label;
  for (const std::uint32_t image : order) by_label[labels[image]].push_back(image);
  for (auto& [label, members] : by_label) classes_.push_back(std::move(members));
  std::ranges::stable_sort(classes_, {}, [](const auto& members) { return members.size(); });
}

std::optional<BalancedDraws> balanced_draws(const Run& run,
                                            const std::vector<std::int32_t>& labels) {
  if (!run.recipe.balance || !run.recipe.shuffle || run.data_rules != DataRules::kCurrent) {
    return std::nullopt;
  }
  BalancedDraws draws(labels, run.seed);
  return draws.are_needed() ? std::optional(std::move(draws)) : std::nullopt;
}

}  // namespace specconv::io
