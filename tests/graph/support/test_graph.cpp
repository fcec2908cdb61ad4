#include "support/test_graph.hpp"

#include <specconv/host.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "graph/executor.hpp"

namespace graph_test {
namespace {

Index lanes_of(const Setting& setting) {
  return setting.dtype == SC_FLOAT32 ? kernels::table_for<Float32>(setting.isa).lanes
                                     : kernels::table_for<Float64>(setting.isa).lanes;
}

std::int64_t present_elements(const Value& value) {
  return value.is_weights() ? value.shape.elements() : kSamples * value.shape.sample_elements();
}

// Where element i, counted in the order of the axes, lies.
std::int64_t offset_of(const Value& value, std::int64_t i) {
  if (value.layout == Layout::kPlain) return i;
  const Shape& shape = value.shape;
  const std::int64_t sample = i / shape.sample_elements();
  const std::int64_t rest = i % shape.sample_elements();
  if (value.layout == Layout::kShard) return rest * shape.samples() + sample;
  return (sample * shape.pixels() + rest % shape.pixels()) * shape.channels() +
         rest / shape.pixels();
}

template <class T>
void write(const Value& value, const Tensor& from, T* to) {
  if (value.layout == Layout::kShard) std::fill_n(to, value.shape.elements(), 0);
  for (std::int64_t i = 0; i < present_elements(value); ++i) {
    to[offset_of(value, i)] = static_cast<T>(from.at(i));
  }
}

template <class T>
Tensor read(const Value& value, const T* from) {
  Tensor to(present_elements(value));
  for (std::int64_t i = 0; i < present_elements(value); ++i) to[i] = from[offset_of(value, i)];
  return to;
}

// NaN in either type, with a guard after it.
class Poisoned {
 public:
  explicit Poisoned(std::int64_t bytes)
      : bytes_(bytes), memory_(bytes + 2 * kCacheLineBytes, kNan) {}

  std::byte* data() { return align_to_line(memory_.data()); }

  // As an arena: all is NaN again, but for the buffers that live from `moment` to the next.
  void forget_the_dead(const Graph& graph, int moment) {
    const std::vector<std::byte> before(data(), data() + bytes_);
    std::fill_n(data(), bytes_, kNan);
    const auto keep = [&](const Buffer& buffer) {
      if (buffer.born > moment || buffer.dies <= moment) return;
      std::copy_n(before.data() + buffer.offset, buffer.bytes, data() + buffer.offset);
    };
    for (const Node& node : graph) {
      keep(node.saved);
      for (const Value& output : node.outputs) keep(output.buffer);
      for (const Use& use : node.inputs) keep(use.gradient);
    }
  }

  bool guard_is_intact() {
    return std::count(data() + bytes_, data() + bytes_ + kCacheLineBytes, kNan) == kCacheLineBytes;
  }

 private:
  static constexpr std::byte kNan{0xFF};
  std::int64_t bytes_;
  std::vector<std::byte> memory_;
};

}  // namespace

std::string Setting::text() const {
  return std::string(layout == Layout::kShard ? "shard, " : "channels last, ") +
         (dtype == SC_FLOAT32 ? "float32, " : "float64, ") + sc_isa_name(isa) + ", " +
         std::to_string(threads) + " threads";
}

std::vector<Setting> every_setting(bool training) {
  std::vector<Setting> all;
  for (sc_isa isa = SC_ISA_SCALAR; sc_isa_name(isa) != nullptr; ++isa) {
    if (sc_host_supports(isa) == 0) continue;
    for (const sc_dtype dtype : {SC_FLOAT32, SC_FLOAT64}) {
      all.push_back({Layout::kChannelsLast, dtype, isa, 1, training});
      all.push_back({Layout::kChannelsLast, dtype, isa, 3, training});
      const Setting shard{Layout::kShard, dtype, isa, 1, training};
      if (lanes_of(shard) >= kSamples) all.push_back(shard);
    }
  }
  return all;
}

Tensor random_tensor(std::int64_t elements, unsigned seed) {
  std::mt19937 random(seed);
  Tensor made(elements);
  for (double& value : made) value = static_cast<double>(random() >> 8) * 0x1p-23 - 1;
  return made;
}

testing::AssertionResult all_near(const Tensors& got, const Tensors& expected, double tolerance) {
  if (got.size() != expected.size()) return testing::AssertionFailure() << got.size() << " tensors";
  for (std::size_t t = 0; t < got.size(); ++t) {
    if (got[t].size() != expected[t].size()) {
      return testing::AssertionFailure()
             << "tensor " << t << " has " << got[t].size() << " elements";
    }
    for (std::size_t i = 0; i < got[t].size(); ++i) {
      if (std::abs(got[t][i] - expected[t][i]) <= tolerance * (1 + std::abs(expected[t][i])))
        continue;
      return testing::AssertionFailure() << "element " << i << " of tensor " << t << " is "
                                         << got[t][i] << " but should be " << expected[t][i];
    }
  }
  return testing::AssertionSuccess();
}

TestGraph::TestGraph(const Setting& setting, const std::vector<Shape>& inputs)
    : setting_(setting), memory_(1 << 14), pool_(memory_.data(), 8 * memory_.size()) {
  target_.machine.isa = setting.isa;
  target_.machine.threads = setting.threads;
  target_.dtype = setting.dtype;
  target_.training = target_.accumulates = setting.training;
  target_.prepares = setting.layout == Layout::kShard;
  graph.start(pool_, inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    Value& value = graph.inputs()[i];
    value.shape = inputs[i];
    value.shape[0] = setting.layout == Layout::kShard ? lanes_of(setting) : kSamples + 1;
    value.layout = setting.layout;
    value.needs_grad = setting.training;
  }
}

Value* TestGraph::weights(const Shape& shape, bool trained) {
  weights_.push_back({.shape = shape,
                      .needs_grad = trained && setting_.training,
                      .weights_offset = weight_count_});
  weight_count_ += shape.elements();
  return &weights_.back();
}

Value* TestGraph::add(const Operator& op, const std::vector<Value*>& inputs, const void* attributes,
                      std::size_t outputs) {
  Node& node = graph.add(pool_, op, inputs, attributes, outputs);
  node.label.name = op.name;
  return &node.output();
}

sc_status TestGraph::plan(const std::vector<Value*>& outputs, std::span<const Rewrite> rewrites) {
  graph.finish(pool_, outputs);
  SPECCONV_TRY(graph.check_readers(&error));
  SPECCONV_TRY(infer(graph, &error));
  graph.rewrite(rewrites);
  return specconv::graph::plan(graph, target_, footprint_, &error);
}

Tensors TestGraph::random_leaves() const {
  Tensors leaves;
  const auto draw = [&](const Value& value) {
    leaves.push_back(random_tensor(present_elements(value), leaves.size()));
  };
  std::for_each(graph.inputs().begin(), graph.inputs().end(), draw);
  std::for_each(weights_.begin(), weights_.end(), draw);
  return leaves;
}

Tensor TestGraph::output_grad(int output, std::int64_t elements) {
  return random_tensor(elements, 1000 + output);
}

template <class P>
Results TestGraph::run_as(const Tensors& leaves, int trips) const {
  using T = typename P::Storage;
  const kernels::Table<P> table = kernels::table_for<P>(setting_.isa);
  Poisoned arena(footprint_.arena_bytes);
  Poisoned scratch(footprint_.scratch_bytes);
  Poisoned prepared(footprint_.prepared_bytes);
  std::vector<T> weights(weight_count_);
  std::vector<T> weight_grads(weight_count_, NAN);
  Frame<P> frame{.kernels = table,
                 .workers = setting_.threads,
                 .weights = weights.data(),
                 .weight_grads = weight_grads.data(),
                 .prepared_memory = prepared.data(),
                 .arena = arena.data(),
                 .samples = {0, kSamples},
                 .training = setting_.training};
  frame.context.workspace = scratch.data();
  frame.context.workspace_bytes = footprint_.scratch_bytes;

  const Node& first = *graph.begin();
  const Node& last = graph.last();
  const int inputs = static_cast<int>(graph.inputs().size());
  const int outputs = static_cast<int>(graph.outputs().size());
  for (std::size_t i = 0; i < weights_.size(); ++i) {
    write(weights_[i], leaves.at(inputs + i), &weights[weights_[i].weights_offset]);
  }
  prepare(graph, frame);
  Results results{Tensors(outputs), Tensors(leaves.size()), leaves};
  for (int trip = 0; trip < trips; ++trip) {
    frame.accumulate = trip > 0;
    for (int i = 0; i < inputs; ++i) write(first.output(i), leaves[i], frame.output(first, i));
    forward(graph, frame);
    for (int i = 0; i < outputs; ++i) {
      results.outputs[i] = read(last.input(i), frame.input(last, i));
    }
    if (!setting_.training) continue;
    arena.forget_the_dead(graph, last.position);
    for (int i = 0; i < outputs; ++i) {
      const Value& output = last.input(i);
      T* const gradient = frame.input_grad(last, i);
      if (gradient != nullptr) write(output, output_grad(i, present_elements(output)), gradient);
    }
    backward(graph, frame);
  }
  for (int i = 0; i < inputs; ++i) {
    if (first.output(i).needs_grad)
      results.gradients[i] = read(first.output(i), frame.output_grad(first, i));
  }
  if (setting_.training) {
    arena.forget_the_dead(graph, 2 * last.position - 1);
    update(graph, frame, weights.data(), mask_if(true));
  }
  for (std::size_t i = 0; i < weights_.size(); ++i) {
    const Value& value = weights_[i];
    results.leaves[inputs + i] = read(value, &weights[value.weights_offset]);
    if (value.needs_grad)
      results.gradients[inputs + i] = read(value, &weight_grads[value.weights_offset]);
  }
  EXPECT_TRUE(arena.guard_is_intact() && scratch.guard_is_intact() && prepared.guard_is_intact());
  return results;
}

Results TestGraph::run(const Tensors& leaves, int trips) const {
  return setting_.dtype == SC_FLOAT32 ? run_as<Float32>(leaves, trips)
                                      : run_as<Float64>(leaves, trips);
}

}  // namespace graph_test
