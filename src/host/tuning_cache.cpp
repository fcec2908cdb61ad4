#include "host/tuning_cache.hpp"

#include <specconv/base.h>
#include <unistd.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <functional>
#include <random>
#include <sstream>

namespace specconv::host {
namespace {

namespace fs = std::filesystem;

constexpr double kUnit = 1e-9;

fs::path cache_folder() {
  const struct {
    const char* variable;
    const char* below;
  } kPlaces[] = {{"SPECCONV_TUNING_DIR", ""},
                 {"XDG_CACHE_HOME", "specconv/tuning"},
                 {"HOME", ".cache/specconv/tuning"}};
  for (const auto& place : kPlaces) {
    const char* folder = std::getenv(place.variable);
    if (folder != nullptr && *folder != '\0') return fs::path(folder) / place.below;
  }
  return {};
}

std::string hash_of(const std::string& text) {
  return std::to_string(std::hash<std::string>{}(text));
}

// Each line is a figure in billionths, a space and its name. The last is a hash of the others.
std::string format(const Figures& figures) {
  std::string text;
  for (const auto& [name, figure] : figures) {
    text += std::to_string(std::llround(figure / kUnit)) + " " + name + "\n";
  }
  return text + hash_of(text) + "\n";
}

Figures parse(const std::string& text) {
  Figures figures;
  std::istringstream lines(text);
  long long units = 0;
  for (std::string name; lines >> units >> std::ws && std::getline(lines, name);) {
    figures[name] = static_cast<double>(units) * kUnit;
  }
  return figures;
}

}  // namespace

std::string cpu_name() {
  std::ifstream facts("/proc/cpuinfo");
  std::string name;
  for (std::string line; std::getline(facts, line) && !line.empty();) {
    for (const char* fact : {"model", "cpu family", "CPU implementer", "CPU part"}) {
      if (line.starts_with(fact)) name += line.substr(line.find(':') + 1);
    }
  }
  return name;
}

bool can_cache() {
  std::error_code ignored;
  fs::create_directories(cache_folder(), ignored);
  return fs::is_directory(cache_folder(), ignored) && access(cache_folder().c_str(), W_OK) == 0;
}

TuningCache::TuningCache(const std::string& subject, const char* file_prefix)
    : header_(std::string("specconv ") + sc_version() + "\n" + subject + "\n"),
      path_(cache_folder()) {
  if (!path_.empty()) path_ /= file_prefix + hash_of(subject) + ".txt";
}

std::optional<Figures> TuningCache::load() const {
  constexpr std::streamsize kLargestFile = 1 << 16;
  std::ifstream file(path_);
  if (!file) return std::nullopt;
  std::string text(kLargestFile, '\0');
  text.resize(file.read(text.data(), kLargestFile).gcount());
  if (!text.starts_with(header_)) {
    warn("is damaged or from another version, so it is ignored");
    return std::nullopt;
  }
  text.erase(0, header_.size());
  Figures figures = parse(text);
  if (format(figures) == text) return figures;
  warn("is damaged, so it is ignored");
  return std::nullopt;
}

bool TuningCache::store(const Figures& figures) const {
  if (!can_cache()) return false;
  // A process id would not do for a name: containers that share this folder may have the same.
  const std::string draft = path_.string() + "." + std::to_string(std::random_device()());
  const std::string text = header_ + format(figures);
  std::FILE* const file = std::fopen(draft.c_str(), "wxe");
  if (file == nullptr) return false;
  const bool is_written = std::fputs(text.c_str(), file) >= 0;
  if (std::fclose(file) == 0 && is_written && std::rename(draft.c_str(), path_.c_str()) == 0)
    return true;
  std::error_code failure;
  fs::remove(draft, failure);
  return false;
}

void TuningCache::warn(const std::string& what) const {
  std::fprintf(stderr, "specconv: warning: the tuning cache %s %s\n", path_.c_str(), what.c_str());
}

}  // namespace specconv::host
