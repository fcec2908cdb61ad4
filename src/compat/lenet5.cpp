// The caller may read or write the LeNet5 struct between calls, so each call starts from it.
#include <specconv/host.h>
#include <specconv/lenet5.h>
#include <specconv/net.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <random>
#include <stdexcept>
#include <string>
#include <type_traits>

#include "compat/classic_order.hpp"
#include "host/model/error.hpp"
#include "net/layer_of.hpp"

namespace specconv::host {
namespace {

constexpr std::size_t kWeights = sizeof(LeNet5) / sizeof(double);
constexpr uint8 kNoClass = 255;

std::vector<sc_layer> classic_layers() {
  const sc_layer relu = layer_of(SC_LAYER_RELU);
  const sc_layer pool = layer_of(SC_LAYER_MAX_POOL, 0, 2);
  std::vector<sc_layer> layers = {layer_of(SC_LAYER_CONV, LAYER1, LENGTH_KERNEL, PADDING),
                                  relu,
                                  pool,
                                  layer_of(SC_LAYER_CONV, LAYER3, LENGTH_KERNEL),
                                  relu,
                                  pool,
                                  layer_of(SC_LAYER_CONV, LAYER5, LENGTH_KERNEL),
                                  relu,
                                  layer_of(SC_LAYER_LINEAR, OUTPUT),
                                  relu};
  layers.back().flags = SC_LAYER_STRAIGHT_THROUGH;
  return layers;
}

class ClassicNet {
 public:
  ClassicNet(std::int32_t mode, std::int64_t batch) {
    const std::vector<sc_layer> layers = classic_layers();
    sc_net_description description = SC_NET_DESCRIPTION_INIT;
    description.dtype = SC_FLOAT64;
    description.flags = SC_NET_STANDARDIZE;
    description.input_shape[0] = INPUT;
    description.input_shape[1] = description.input_shape[2] = std::extent_v<image>;
    description.layers = layers.data();
    description.layer_count = static_cast<std::int32_t>(layers.size());
    description.loss = SC_LOSS_SQUARED;
    sc_machine machine = SC_MACHINE_INIT;
    call_or_throw(sc_host_machine, &machine);
    sc_net_options options = SC_NET_OPTIONS_INIT;
    options.mode = mode;
    options.batch = batch;
    options.machine = &machine;
    memory_.resize(sc_net_bytes(&description));
    call_or_throw(sc_net_init, &description, &options, memory_.data(), memory_.size(), &net_);
    call_or_throw(sc_net_describe, net_, &info_);
    order_ = classic_order(net_);
  }

  void randomize(std::uint64_t seed) {
    call_or_throw(sc_net_randomize, net_, seed, weights_.data());
  }

  void read(const LeNet5& lenet) {
    const auto* bytes = reinterpret_cast<const std::byte*>(&lenet);
    for (std::size_t i = 0; i < kWeights; ++i) {
      std::memcpy(&weights_[order_[i]], bytes + i * sizeof(double), sizeof(double));
    }
  }

  void write(LeNet5& lenet) const {
    auto* bytes = reinterpret_cast<std::byte*>(&lenet);
    for (std::size_t i = 0; i < kWeights; ++i) {
      std::memcpy(bytes + i * sizeof(double), &weights_[order_[i]], sizeof(double));
    }
  }

  // The core takes SC_MAX_BATCH images at a time, so a larger batch is a weighted sum of parts.
  void train(const image* images, const uint8* labels, std::int64_t count) {
    const sc_context context = host_context();
    stepped_ = weights_;
    gradient_.resize(kWeights);
    sc_batch batch = SC_BATCH_INIT;
    for (std::int64_t first = 0; first < count; first += batch.count) {
      batch.count = std::min<std::int64_t>(count - first, SC_MAX_BATCH);
      const std::vector<std::int32_t> wide_labels(labels + first, labels + first + batch.count);
      batch.images = images + first;
      batch.labels = wide_labels.data();
      call_or_throw(sc_net_gradient, net_, weights_.data(), &batch, gradient_.data(), nullptr,
                    &context);
      const double rate = ALPHA * static_cast<double>(batch.count) / static_cast<double>(count);
      for (std::size_t i = 0; i < kWeights; ++i) stepped_[i] -= rate * gradient_[i];
    }
    if (!std::ranges::all_of(stepped_, [](double weight) { return std::isfinite(weight); })) {
      throw std::runtime_error("the step would leave NaN or Inf in the weights");
    }
    weights_.swap(stepped_);
  }

  uint8 predict(const void* pixels, int classes) {
    const sc_context context = host_context();
    double logits[OUTPUT];
    sc_batch batch = SC_BATCH_INIT;
    batch.count = 1;
    batch.images = pixels;
    batch.logits = logits;
    call_or_throw(sc_net_predict, net_, weights_.data(), &batch, nullptr, &context);
    return std::max_element(logits, logits + std::min(classes, OUTPUT)) - logits;
  }

 private:
  sc_context host_context() {
    sc_context context = SC_CONTEXT_INIT;
    call_or_throw(sc_host_context, info_.workspace_bytes, &context);
    return context;
  }

  std::vector<std::byte> memory_;
  sc_net* net_ = nullptr;
  sc_net_info info_ = SC_NET_INFO_INIT;
  std::vector<std::int32_t> order_;
  std::vector<double> weights_ = std::vector<double>(kWeights), gradient_, stepped_;
};

// A plan for large batches has wider shards, which one image would not fill.
ClassicNet& trainer(int count) {
  thread_local ClassicNet single(SC_NET_TRAINING, 1), large(SC_NET_TRAINING, SC_MAX_BATCH);
  return count == 1 ? single : large;
}

ClassicNet& predictor() {
  thread_local ClassicNet net(SC_NET_INFERENCE, 1);
  return net;
}

// The interface has no status to return.
template <class Body>
void reporting(const char* function, const LeNet5* lenet, const Body& body) {
  try {
    if (lenet == nullptr) throw std::invalid_argument("the LeNet5 is null");
    body();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "specconv: %s: %s\n", function, error.what());
  }
}

void train(const char* function, LeNet5* lenet, const image* images, const uint8* labels,
           int count) {
  reporting(function, lenet, [&] {
    if (count < 0) throw std::invalid_argument("the batch size is " + std::to_string(count));
    if (count == 0) return;
    if (images == nullptr || labels == nullptr) {
      throw std::invalid_argument("the images or the labels are null");
    }
    ClassicNet& net = trainer(count);
    net.read(*lenet);
    net.train(images, labels, count);
    net.write(*lenet);
  });
}

}  // namespace
}  // namespace specconv::host

using namespace specconv::host;

void Initial(LeNet5* lenet) {
  reporting("Initial", lenet, [&] {
    predictor().randomize(std::random_device()());
    predictor().write(*lenet);
  });
}

void TrainBatch(LeNet5* lenet, image* images, uint8* labels, int count) {
  train("TrainBatch", lenet, images, labels, count);
}

void Train(LeNet5* lenet, image pixels, uint8 label) {
  train("Train", lenet, reinterpret_cast<const image*>(pixels), &label, 1);
}

uint8 Predict(LeNet5* lenet, image pixels, uint8 count) {
  uint8 best = kNoClass;
  reporting("Predict", lenet, [&] {
    predictor().read(*lenet);
    best = predictor().predict(pixels, count);
  });
  return best;
}
