#include "host/model/obstacles.hpp"

namespace specconv::host {

void Obstacles::add(std::string_view kind, std::string_view name, const std::string& cause) {
  const auto [place, is_new] = group_by_cause_.emplace(cause, groups_.size());
  if (is_new) return groups_.push_back({std::string(kind), std::string(name), cause});
  ++groups_[place->second].others;
}

std::vector<std::string> Obstacles::phrases(std::size_t most_name_bytes) const {
  std::vector<std::string> all;
  all.reserve(missing_.size() + groups_.size());
  for (const std::string& op : missing_)
    all.push_back((all.empty() ? "the model needs operators that specconv lacks: " : ", ") + op);
  for (const auto& [kind, name, cause, others] : groups_) {
    std::string phrase = all.empty() ? "" : ". Also, ";
    const std::size_t cut = name.size() - std::min(name.size(), most_name_bytes);
    phrase.append(kind).append(cut > 0 ? " \"..." : " \"").append(name, cut).append("\"");
    if (others > 0) phrase.append(" (and ").append(std::to_string(others)).append(" more)");
    all.push_back(phrase.append(cause));
  }
  return all;
}

ModelError Obstacles::error(sc_status status) const {
  std::string whole;
  for (const std::string& phrase : phrases(std::string::npos)) whole += phrase;
  ModelError error(status, whole);
  if (whole.size() < sizeof(sc_error::message)) return error;

  constexpr std::size_t kMostNameBytes = 32;
  const std::vector<std::string> all = phrases(kMostNameBytes);
  const auto rest = [&](std::size_t told) {
    return told == all.size()
               ? ""
               : ". `specconv info` names " + std::to_string(all.size() - told) + " more";
  };
  std::size_t told = 0;
  do {
    error.brief += all[told++];
  } while (told < all.size() && error.brief.size() + all[told].size() + rest(told + 1).size() <
                                    sizeof(sc_error::message));
  error.brief += rest(told);
  return error;
}

}  // namespace specconv::host
