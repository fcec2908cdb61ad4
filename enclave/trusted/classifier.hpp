// An oblivious plan of a model that has layers.
#pragma once

#include "trusted/model.hpp"
#include "trusted/workers.hpp"

namespace specconv::enclave {

class Classifier {
 public:
  struct Use {
    std::int32_t mode;  // SC_NET_TRAINING or SC_NET_INFERENCE
    std::int64_t batch;
    std::int64_t frozen_layers = 0;
  };

  // Checks the layers, and that the model has their weights and classes. Plan once.
  sc_status plan(const Model& model, const Use& use, Workers workers, sc_error* error);

  // Whether the stream's images have the model's size. Call plan() first, which bounds that size.
  static sc_status check_images(const Model& model, const StreamHeader& stream, sc_error* error);

  const sc_net* get() const { return net_; }
  const sc_net_info& info() const { return info_; }
  std::size_t heap_bytes() const { return heap_.asked_bytes(); }  // without a workspace

 private:
  WipedHeap heap_;  // of the layers and the plan
  sc_net* net_ = nullptr;
  sc_net_info info_ = SC_NET_INFO_INIT;
};

}  // namespace specconv::enclave
