// An oblivious plan of a model, for the CPU as the enclave sees it.
#pragma once

#include "trusted/model.hpp"
#include "trusted/pool.hpp"

namespace specconv::enclave {

// From the enclave's XFRM, which the CPU vouches for. CPUID is illegal here, and the host may lie.
sc_isa enclave_isa();

struct Workers {
  Pool& pool;
  std::int32_t count;  // as the host gave it

  sc_context context(const Private<std::byte>& workspace, std::size_t bytes) const;
};

class Network {
 public:
  struct Use {
    std::int32_t mode;  // SC_NET_TRAINING or SC_NET_INFERENCE
    std::int64_t batch;
    std::int64_t frozen_layers = 0;
  };

  // Checks the graph, and that the model has its weights and classes. Plan once.
  sc_status plan(const Model& model, const Use& use, Workers workers, sc_error* error);

  // After plan(), which bounds the model's input.
  static sc_status check_images(const Model& model, const StreamHeader& stream, sc_error* error);

  const sc_net* get() const { return net_; }
  const sc_net_info& info() const { return info_; }
  std::size_t heap_bytes() const { return heap_bytes_; }  // without a workspace

 private:
  using Name = std::array<char, 8>;

  sc_status link_layers(const Model& model, sc_error* error);

  Private<Name> names_;
  Private<sc_layer> layers_;
  Private<std::byte> plan_;
  std::size_t heap_bytes_ = 0;
  sc_net* net_ = nullptr;
  sc_net_info info_ = SC_NET_INFO_INIT;
};

}  // namespace specconv::enclave
