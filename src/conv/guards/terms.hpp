// A few outliers cost less term by term than a further round does.
#pragma once

#include "conv/guards/round.hpp"

namespace specconv::conv {

// Whether the outliers that the first round met in the weights are few enough for that.
template <class T>
bool has_few_weight_outliers(const Run<T>& first);

// Adds their terms to the destination.
template <class T>
void add_weight_outliers(const Run<T>& first);

// Adds the terms of the source's and the cotangent's outliers to the weights' gradient, if they are
// few enough. Returns whether it did.
template <class T>
bool try_adding_gradient_outliers(const Run<T>& first);

}  // namespace specconv::conv
