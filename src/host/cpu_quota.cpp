#include "host/cpu_quota.hpp"

#include <specconv/base.h>

#include <algorithm>
#include <fstream>
#include <sstream>
#include <string>

#include "base/arithmetic.hpp"

namespace specconv::host {
namespace {

namespace fs = std::filesystem;

bool lists_cpu(const std::string& controllers) {
  return ("," + controllers + ",").find(",cpu,") != std::string::npos;
}

// Each line is like "3:cpu,cpuacct:/group". Version 2's names no controllers.
fs::path own_group(const fs::path& root, bool is_version_2) {
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string id, controllers, group; std::getline(file, id, ':') &&
                                           std::getline(file, controllers, ':') &&
                                           std::getline(file, group);) {
    if (is_version_2 ? controllers.empty() : lists_cpu(controllers)) return group;
  }
  return {};
}

// A group with none has "max" or -1 for its quota.
std::optional<int> quota_of(const fs::path& group, bool is_version_2) {
  std::int64_t quota = 0, period = 0;
  if (is_version_2) {
    std::ifstream(group / "cpu.max") >> quota >> period;
  } else {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(lesser<std::int64_t>(ceil_div(quota, period), SC_MAX_THREADS));
}

}  // namespace

std::optional<int> cpu_quota(const fs::path& root) {
  std::optional<int> least;
  // Each line is like "37 36 0:33 /shown/group /mount/point rw - cgroup cgroup rw,cpu".
  std::ifstream mounts(root / "proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    std::istringstream fields(line);
    std::string field, shown, point, type, options;
    fields >> field >> field >> field >> shown >> point;
    while (fields >> field && field != "-") continue;
    fields >> type >> field >> options;
    const bool is_version_2 = type == "cgroup2";
    if (!is_version_2 && !(type == "cgroup" && lists_cpu(options))) continue;
    // A mount may show only a part of the tree.
    const fs::path below = own_group(root, is_version_2).lexically_relative(shown);
    if (below.empty() || *below.begin() == "..") continue;
    fs::path group = root / fs::path(point).relative_path();
    for (const fs::path& step : "." / below) {
      if (const std::optional<int> quota = quota_of(group /= step, is_version_2))
        least = std::min(*quota, least.value_or(*quota));
    }
  }
  return least;
}

}  // namespace specconv::host
