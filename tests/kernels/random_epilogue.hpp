// An epilogue for a trial, and what it should make of a sum.
#pragma once

#include "support/activation.hpp"
#include "trial.hpp"

namespace specconv::kernels {

template <class T>
struct RandomEpilogue {
  // With `has_channels`, there is always a scale and a bias.
  RandomEpilogue(Trial<T>& t, Index channels, Index results, bool has_channels = false) {
    if (has_channels || !t.one_in(3)) given.scale = t.random("scale", channels, -4, 4).data();
    if (has_channels || !t.one_in(3)) given.bias = t.random("bias", channels).data();
    if (t.one_in(2)) {
      Array<T>& residual = t.random("residual", results);
      if (results > 0)
        residual.set(t.between(0, results - 1), t.pick({kNan, kInfinity, -kInfinity}));
      given.residual = residual.data();
    }
    given.activation =
        static_cast<sc_activation>(t.between(SC_ACTIVATION_NONE, SC_ACTIVATION_SCALED_HARD_SWISH));
    given.low = T(-0.25);
    given.high = T(0.5);
    given.slope = T(0.125);
    given.offset = T(-0.75);
  }

  // `magnitude` is that of the sum's terms.
  void expect(Array<T>& results, Index at, Index channel, double sum, double magnitude) const {
    if (given.scale != nullptr) sum *= given.scale[channel];
    if (given.bias != nullptr) sum += given.bias[channel];
    if (given.residual != nullptr) sum += typed<T>(given.residual)[at];
    results.expect(at, conv_test::activated(sum, given), 4 * magnitude + 2);
  }

  Epilogue<T> given;
};

}  // namespace specconv::kernels
