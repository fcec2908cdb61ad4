// The bias gradient: the output gradient summed over all but its channels.
#pragma once

#include "base/team.hpp"
#include "conv/problem.hpp"
#include "kernels/table.hpp"

namespace specconv::conv {

template <class T>
void sum_channels(const kernels::Table<T>& table, const TensorLayout& layout, const T* tensor,
                  T* sums, const Team& team);

}  // namespace specconv::conv
