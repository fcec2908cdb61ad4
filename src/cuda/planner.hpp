// Chooses a pass's method and tile.
#pragma once

#include <functional>

#include "cuda/method.hpp"

namespace specconv::cuda {

// Stands in for a method's estimated cycles, so that tests can reach every method.
using Judge = std::function<double(const Method&)>;

// Also prepares the method, whose cuFFT plans join `plans`. `method` is null if nothing fits.
sc_status choose_method(const Correlation& correlation, const Terms& terms, const Judge& judge,
                        FftPlans& plans, std::unique_ptr<Method>& method, sc_error* error);

}  // namespace specconv::cuda
