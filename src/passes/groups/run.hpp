#pragma once

#include "passes/groups/group.hpp"

namespace specconv::passes {

// What a worker needs of the group's memory besides its rings.
std::int64_t bytes_of_notes(const Group& group);

// A FusedGroup::run.
void run_group(const FusedGroup& any, const Plan& plan, const Frame& frame, Stopwatch& stopwatch);

}  // namespace specconv::passes
