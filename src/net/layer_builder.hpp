// A builder that knows the network, and the layer in hand.
#pragma once

#include "engine/edition.hpp"
#include "net/net.hpp"
#include "ops/normalization.hpp"

namespace specconv::net {

using namespace ops;

// Small enough that no product of sizes overflows before it is checked.
inline constexpr std::int64_t kLargestSide = 1 << 20;

class LayerBuilder : public Builder {
 public:
  LayerBuilder(const engine::Edition& made_from, Heap& heap, Plan& plan, sc_net& network,
               sc_error* error)
      : Builder(heap, plan.graph, plan.target, error),
        edition(made_from),
        net(network),
        is_for_short_batch_(&plan == net.short_training) {}

  const engine::Edition& edition;
  sc_net& net;
  sc_layer given = SC_LAYER_INIT;
  int number = 0;
  Value* inputs[2] = {};  // a linear layer gives rows, and the others images

  Layer& layer() const { return net.layers[number]; }
  // An input, as [samples][channels][height][width].
  Value& image(int i = 0);

  // Whether a field of the layer lies within these bounds, as it must.
  bool check_field(const char* field, std::int64_t value, std::int64_t least, std::int64_t most);

  // Makes room for the layer's tensors. add_tensor() describes one, and returns it viewed as
  // `shape`.
  void count_tensors(std::int64_t count);
  Value& add_tensor(std::size_t index, Tensor tensor, const Shape& shape);

  // Batch normalisation as this graph runs it: on the running statistics, or on the batch's, which
  // those then follow. The operands are vectors, or lie along the channels.
  Value& normalize_batch(Value& x, const Affine& affine, const Moments& running);

 private:
  Moments measure_present_samples(Value& x);

  bool is_for_short_batch_;
  std::int64_t weight_count_ = 0;
};

struct LayerKind {
  sc_layer_kind kind;
  // Checks the fields that this kind uses, describes its tensors, and adds its nodes.
  Value& (*add)(LayerBuilder& builder);
  // The most that it adds in inference, for sc_net_bytes(). Views and windows count twice.
  int nodes = 1, tensors = 0;
  int inputs = 1;
};

// Every kind but SC_LAYER_GRAPH.
extern const sc_part kEveryLayer;

}  // namespace specconv::net
