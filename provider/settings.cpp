#include "settings.hpp"

#include <fmt/ranges.h>
#include <strings.h>

#include <algorithm>
#include <charconv>

namespace specconv::provider {
namespace {

using Words = std::vector<std::string_view>;

std::int64_t choose(std::string_view option, std::string_view value, const Words& choices) {
  const auto found = std::ranges::find(choices, value);
  if (found != choices.end()) return found - choices.begin();
  throw std::invalid_argument(fmt::format("specconv has no {} \"{}\": choose one of {}", option,
                                          value, fmt::join(choices, ", ")));
}

Words algorithm_names() {
  Words names;
  for (sc_algorithm each = 0; sc_algorithm_name(each) != nullptr; ++each)
    names.emplace_back(sc_algorithm_name(each));
  return names;
}

int thread_count_in(std::string_view value) {
  int count = 0;
  const auto [end, error] = std::from_chars(value.begin(), value.end(), count);
  if (error == std::errc() && end == value.end() && count >= 1 && count <= SC_MAX_THREADS)
    return count;
  throw std::invalid_argument(
      fmt::format("specconv takes from 1 to {} threads, not \"{}\"", SC_MAX_THREADS, value));
}

}  // namespace

Settings::Settings(const OrtSessionOptions& session) {
  OrtKeyValuePairs* entries = nullptr;
  Ort::ThrowOnError(Ort::GetApi().GetSessionOptionsConfigEntries(&session, &entries));
  const std::string prefix = fmt::format("ep.{}.", kProviderName);
  for (const auto& [key, value] : Ort::KeyValuePairs(entries).GetKeyValuePairs()) {
    is_saving = is_saving || (key == "ep.context_enable" && value == "1");
    if (strncasecmp(key.c_str(), prefix.c_str(), prefix.size()) == 0)
      set(key.substr(prefix.size()), value);
  }
}

void Settings::set(std::string_view option, std::string_view value) {
  choose("option", option, {"algorithm", "precision", "take", "threads"});
  if (option == "algorithm") options.algorithm = choose(option, value, algorithm_names());
  constexpr std::int64_t kPrecisions[] = {SC_PRECISION_FULL, SC_PRECISION_BFLOAT16,
                                          SC_PRECISION_INT16};
  if (option == "precision")
    options.precision = kPrecisions[choose(option, value, {"float32", "bfloat16", "int16"})];
  if (option == "take") takes_all = choose("way to take", value, {"gains", "all"}) == 1;
  if (option == "threads") threads = thread_count_in(value);
}

}  // namespace specconv::provider
