// The epilogue as passes of its own over a whole result, for where a solver cannot do it.
#pragma once

#include "base/team.hpp"
#include "conv/problem.hpp"
#include "kernels/table.hpp"

namespace specconv::conv {

template <class T>
void finish_results(const kernels::Table<T>& table, const TensorLayout& layout, T* results,
                    const kernels::Epilogue<T>& epilogue, const Team& team);

// `moments` is that of sc_conv_epilogue.
template <class T>
void sum_moments(const kernels::Table<T>& table, const TensorLayout& layout, const T* results,
                 double* moments, const Team& team);

}  // namespace specconv::conv
