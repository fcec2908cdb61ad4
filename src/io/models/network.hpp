// The core's network, with its memory, for this machine.
#pragma once

#include <specconv/graph.h>
#include <specconv/parts.h>

#include <cstddef>
#include <deque>
#include <string>
#include <vector>

#include "host/model/blocks.hpp"
#include "io/models/description.hpp"

namespace specconv::io {

std::vector<std::string_view> algorithm_names();  // in the order of their constants

// An array of either of the core's types.
class Values {
 public:
  Values() = default;
  Values(sc_dtype dtype, std::int64_t count);

  sc_dtype dtype() const { return dtype_; }
  std::int64_t item_bytes() const { return dtype_ == SC_FLOAT32 ? 4 : 8; }
  std::int64_t count() const { return std::ssize(bytes_) / item_bytes(); }
  char* data() { return bytes_.data(); }
  const char* data() const { return bytes_.data(); }
  std::string_view bytes() const { return {bytes_.data(), bytes_.size()}; }

  double get(std::int64_t index) const;
  void set(std::int64_t index, double value);
  bool is_finite() const;
  Values as(sc_dtype dtype) const;

 private:
  sc_dtype dtype_ = SC_FLOAT32;
  std::vector<char> bytes_;
};

// Throws the core's message unless the status is SC_OK.
void check(sc_status status, const sc_error& error);

// Calls a function of the core whose last parameter is an sc_error, and checks its status.
template <class Function, class... Arguments>
void call(Function function, Arguments... arguments) {
  sc_error error;
  check(function(arguments..., &error), error);
}

// How convolutions are computed.
struct Engine {
  sc_algorithm algorithm = SC_ALGORITHM_AUTO;
  std::int64_t precision = SC_PRECISION_FULL;
};

struct Plan {
  sc_dtype dtype = SC_FLOAT32;
  bool training = false;
  std::int64_t batch = 1;
  Engine engine = {};
  std::int32_t threads = 0;  // 0: the machine's
  bool oblivious = false;
  std::int64_t frozen_layers = 0;
  const sc_part* const* parts = nullptr;  // null for everything
};

struct TensorPlace {
  std::string name;  // PyTorch's, such as "c1.weight"
  std::vector<std::int64_t> shape;
  std::int64_t offset, count;
  std::int32_t layer;
};

class Network {
 public:
  // The description must be resolved.
  Network(Description description, const Plan& plan);
  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;

  const sc_net* get() const { return net_; }
  const Description& description() const { return description_; }
  const sc_net_info& info() const { return info_; }
  sc_layer_info layer_info(std::size_t layer) const;
  std::vector<TensorPlace> tensors() const;

  // Throws if its workspace is more than this machine has.
  void check_memory() const;

  // All networks share one workspace, so the result is valid until the next call on any of them.
  sc_context context() const;

 private:
  Description description_;
  std::deque<sc_graph> graphs_;
  host::Blocks memory_;
  sc_net* net_ = nullptr;
  sc_net_info info_ = SC_NET_INFO_INIT;
};

}  // namespace specconv::io
