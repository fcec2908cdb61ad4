// The network and recipe of src/io/models/built_in/lenet5.json. They are compiled in, so that the
// enclave's measurement covers them and no parser runs inside.
#pragma once

#include <specconv/net.h>

#include "formats/formats.hpp"
#include "train/layer_of.hpp"

namespace specconv::enclave {

inline constexpr std::array kLeNet5Layers = {
    layer_of(SC_LAYER_CONV, 6, 5, 2),    //
    layer_of(SC_LAYER_RELU),             //
    layer_of(SC_LAYER_MAX_POOL, 0, 2),   //
    layer_of(SC_LAYER_CONV, 16, 5),      //
    layer_of(SC_LAYER_RELU),             //
    layer_of(SC_LAYER_MAX_POOL, 0, 2),   //
    layer_of(SC_LAYER_CONV, 120, 5),     //
    layer_of(SC_LAYER_RELU),             //
    layer_of(SC_LAYER_LINEAR, kClasses)  //
};

inline constexpr sc_net_description kLeNet5 = {.size = sizeof(sc_net_description),
                                               .dtype = SC_FLOAT32,
                                               .flags = SC_NET_STANDARDIZE,
                                               .input_shape = {1, kImageSide, kImageSide},
                                               .layers = kLeNet5Layers.data(),
                                               .layer_count = kLeNet5Layers.size(),
                                               .loss = SC_LOSS_CROSS_ENTROPY,
                                               .mean = {},
                                               .deviation = {}};

// AdamW on one cycle. `moments` has 2 * kWeightCount values.
inline sc_optimizer optimizer_at(std::int64_t step, std::int64_t steps, float* moments) {
  sc_optimizer optimizer = SC_OPTIMIZER_INIT;
  optimizer.learning_rate = 0.006 * sc_one_cycle(step, steps);
  optimizer.weight_decay = 0.05;
  optimizer.moments = moments;
  return optimizer;
}

}  // namespace specconv::enclave
