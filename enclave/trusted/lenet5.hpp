// The network and recipe that files of version 1 stand for.
#pragma once

#include "formats/model.hpp"
#include "net/layer_of.hpp"

namespace specconv::enclave::first_format {

inline constexpr std::array kLayers = {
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

inline constexpr ModelHead kHead = {.flags = SC_NET_STANDARDIZE,
                                    .layer_count = kLayers.size(),
                                    .input_shape = {1, kImageSide, kImageSide},
                                    .class_count = kClasses,
                                    .course = {.batch = kBatchImages,
                                               .learning_rate = 0.006,
                                               .weight_decay = 0.05,
                                               .momentum = 0.9},
                                    .weights_bytes = kWeightCount * sizeof(float)};

}  // namespace specconv::enclave::first_format
