// Passes over a whole tensor that treat each channel on its own. The sums take any type of tensor.
#pragma once

#include "base/team.hpp"
#include "conv/problem.hpp"
#include "kernels/table.hpp"

namespace specconv::conv {

// The epilogue, for where a solver cannot apply it.
template <class T>
void finish_results(const kernels::Table<T>& table, const TensorLayout& layout, T* results,
                    const kernels::Epilogue<T>& epilogue, const Team& team);

// `moments` is that of sc_conv_epilogue.
template <class T>
void sum_moments(const kernels::Table<T>& table, const sc_machine& machine,
                 const TensorLayout& layout, const void* tensor, double* moments, const Team& team);

// The sum of each channel. Of the output gradient, that is the bias gradient.
template <class T>
void sum_channels(const kernels::Table<T>& table, const sc_machine& machine,
                  const TensorLayout& layout, const void* tensor, void* sums, sc_dtype sum_type,
                  const Team& team);

}  // namespace specconv::conv
