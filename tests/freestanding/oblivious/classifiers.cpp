// Networks of net.h's own layers, and the augmentation of their images.
#include "net/augmentation.hpp"
#include "net/layer_of.hpp"
#include "secrets.hpp"

namespace specconv::oblivious {
namespace {

sc_net_description for_images(std::int64_t channels, std::int64_t side) {
  sc_net_description description = SC_NET_DESCRIPTION_INIT;
  description.input_shape[0] = channels;
  description.input_shape[1] = description.input_shape[2] = side;
  return description;
}

// LeNet-5 for smaller images, which takes shards.
void run_lenet5(const Setting& setting) {
  const sc_layer relu = layer_of(SC_LAYER_RELU), pool = layer_of(SC_LAYER_MAX_POOL, 0, 2);
  static constexpr std::uint8_t kConnections[16 * 6] = {1, 0, 1};
  std::vector layers = {layer_of(SC_LAYER_CONV, 6, 5, 2), relu, pool,
                        layer_of(SC_LAYER_CONV, 16, 5),   relu, pool,
                        layer_of(SC_LAYER_CONV, 20, 2),   relu, layer_of(SC_LAYER_LINEAR, 10)};
  layers[3].connections = kConnections;
  layers[3].connections_bytes = sizeof kConnections;
  sc_net_description description = for_images(1, 16);
  description.flags = SC_NET_STANDARDIZE;
  train(description, layers, setting);
}

// The layers of mobile networks and ConvNeXt.
void run_curves_and_gates(const Setting& setting) {
  std::vector layers = {layer_of(SC_LAYER_CONV, 5, 3, 1), layer_of(SC_LAYER_LAYER_NORM),
                        layer_of(SC_LAYER_GELU),          layer_of(SC_LAYER_LEAKY_RELU),
                        layer_of(SC_LAYER_SILU),          layer_of(SC_LAYER_HARD_SWISH),
                        layer_of(SC_LAYER_RELU6),         layer_of(SC_LAYER_GLOBAL_AVERAGE_POOL),
                        layer_of(SC_LAYER_SIGMOID),       layer_of(SC_LAYER_HARD_SIGMOID),
                        layer_of(SC_LAYER_MULTIPLY),      layer_of(SC_LAYER_CONCAT),
                        layer_of(SC_LAYER_BATCH_NORM),    layer_of(SC_LAYER_LINEAR, 10)};
  layers[6].name = layers[10].inputs[1] = layers[11].inputs[1] = "skip";
  layers[3].slope = 0.1;
  layers[12].flags = SC_LAYER_FIXED_STATISTICS;
  sc_net_description description = for_images(2, 7);
  description.mean[0] = 0.5;
  train(description, layers, setting);
}

void run_augmentation() {
  constexpr Index kCount = 4, kSide = 9, kBytes = kCount * 3 * kSide * kSide;
  for (const double crop : {1.0, 0.4}) {
    Secret pixels(kBytes), spare(kBytes);
    net::augment({.shift = 2, .flip = 1, .crop = crop}, 1, 0,
                 {pixels.get<std::uint8_t>(), kCount, 3, kSide, kSide}, spare.get<std::uint8_t>(),
                 Team::alone(0));
    pixels.expect_secret("an augmented image");
  }
}

}  // namespace

// It has strides and groups, and the loss and the optimiser that the others lack.
void run_residual_network(const Setting& setting) {
  std::vector layers = {layer_of(SC_LAYER_CONV, 4, 3, 1),
                        layer_of(SC_LAYER_TANH),
                        layer_of(SC_LAYER_CONV, 4, 3, 1),
                        layer_of(SC_LAYER_BATCH_NORM),
                        layer_of(SC_LAYER_ADD),
                        layer_of(SC_LAYER_RELU),
                        layer_of(SC_LAYER_CONV, 5, 3, 1),
                        layer_of(SC_LAYER_MAX_POOL, 0, 3, 1),
                        layer_of(SC_LAYER_AVERAGE_POOL, 0, 2),
                        layer_of(SC_LAYER_DROPOUT),
                        layer_of(SC_LAYER_GLOBAL_AVERAGE_POOL),
                        layer_of(SC_LAYER_LINEAR, 10)};
  layers[1].name = layers[4].inputs[1] = "skip";
  layers[2].groups = 4;
  layers[6].stride[0] = layers[6].stride[1] = 2;
  layers[9].rate = 0.25;
  sc_net_description description = for_images(2, 11);
  description.loss = SC_LOSS_SQUARED;
  train(description, layers, setting, SC_OPTIMIZER_SGD);
}

void run_classifiers(const Setting& setting) {
  run_augmentation();
  Setting frozen = setting, by_layers = setting;
  frozen.frozen_layers = 11;
  run_residual_network(frozen);
  by_layers.schedule = SC_SCHEDULE_LAYERS;
  run_lenet5(by_layers);
  for (Setting each = setting; sc_algorithm_name(each.algorithm) != nullptr; ++each.algorithm) {
    each.dtype = SC_FLOAT32;
    run_lenet5(each);
    for (const sc_dtype dtype : {SC_FLOAT32, SC_FLOAT64}) {
      each.dtype = dtype;
      run_residual_network(each);
      if (each.algorithm == SC_ALGORITHM_AUTO) run_curves_and_gates(each);
    }
  }
}

}  // namespace specconv::oblivious
