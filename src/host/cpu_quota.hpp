// How much CPU time a container may use. It still sees every core, and threads beyond its quota
// are all stopped for the rest of each period.
#pragma once

#include <filesystem>
#include <optional>

namespace specconv::host {

// In cores, rounded up: the least quota of this process's cgroup and of those above it, in either
// version of cgroups. /proc and /sys are looked for under `root`.
std::optional<int> cpu_quota(const std::filesystem::path& root = "/");

}  // namespace specconv::host
