#include "secrets.hpp"

#include <valgrind/memcheck.h>

#include <cstdio>
#include <cstdlib>

#include "net/net.hpp"
#include "ops/primitives/loops.hpp"

namespace specconv::oblivious {
namespace {

[[noreturn]] void fail(const std::string& message) {
  std::fprintf(stderr, "%s\n", message.c_str());
  std::exit(1);
}

}  // namespace

sc_error error;

void check(sc_status status) {
  if (status != SC_OK) fail(error.message);
}

Secret::Secret(std::size_t bytes) : words_(bytes / sizeof(double) + 1) {
  VALGRIND_MAKE_MEM_UNDEFINED(words_.data(), bytes);
}

void Secret::reveal() { VALGRIND_MAKE_MEM_DEFINED(words_.data(), words_.size() * sizeof(double)); }

void Secret::expect_secret(const std::string& result) const {
  std::vector<std::uint64_t> undefined_bits(words_.size());
  if (VALGRIND_GET_VBITS(words_.data(), undefined_bits.data(), words_.size() * 8) == 1) {
    for (const std::uint64_t bits : undefined_bits) {
      if (bits != 0) return;
    }
  }
  fail(result + " does not depend on the secrets");
}

void note(const std::string& what) { std::puts(what.c_str()); }

void note_steps(const graph::Plan& plan) {
  for (const graph::Node& node : plan.graph) {
    if (node.op == &ops::kView) note(node.op->name);  // which is never a step
  }
  for (const graph::Node* step : plan.steps) {
    const std::string name = step->op->name;
    note(name);
    if (const ops::Conv* conv = ops::convolution_of(*step)) note(name + " Kind", conv->kind);
    if (step->op == &ops::kPool || step->op == &ops::kPoolGradient) {
      note(name + (step->attributes<ops::Pooling>().takes_maximum ? " of maxima" : " of means"));
    }
    if (step->op == &ops::kReduce &&
        ops::workers_for(step->input().shape.elements(), plan.target.machine.threads) > 1) {
      note("shared Reduction", step->attributes<ops::Reduce>().reduction);
    }
    if (step->op == &ops::kReshapedCopy) note("ReshapedCopy");
    if (step->is_split()) note(step->group_workers() > 1 ? "dealt micro-batches" : "micro-batches");
  }
}

void* allocate(void*, std::size_t bytes) { return std::malloc(bytes); }

Workspace::Workspace(std::size_t bytes) : memory(bytes) {
  context.workspace = memory.get();
  context.workspace_bytes = bytes;
}

void train(sc_net_description description, const std::vector<sc_layer>& layers,
           const Setting& setting, std::int64_t optimizer_kind) {
  description.dtype = setting.dtype;
  description.layers = layers.data();
  description.layer_count = static_cast<std::int32_t>(layers.size());
  sc_net_options options = SC_NET_OPTIONS_INIT;
  options.mode = SC_NET_TRAINING;
  options.algorithm = setting.algorithm;
  options.batch = setting.batch;
  options.machine = &setting.machine;
  options.schedule = setting.schedule;
  options.flags = setting.is_oblivious ? SC_NET_OBLIVIOUS : 0;
  options.frozen_layers = setting.frozen_layers;
  options.allocate = allocate;
  sc_net* net = nullptr;
  sc_net_info info = SC_NET_INFO_INIT;
  check(sc_net_init(&description, &options, nullptr, 0, &net, &error));
  check(sc_net_describe(net, &info, &error));

  const auto [channels, height, width] = description.input_shape;
  Secret images(setting.batch * channels * height * width), labels(setting.batch * 4);
  Secret weights(info.weight_count * 8), moments(2 * info.parameter_count * 8);
  Secret logits(setting.batch * info.class_count * 8);
  Workspace workspace(info.workspace_bytes);
  sc_batch batch = SC_BATCH_INIT;
  batch.images = images.get();
  batch.labels = labels.get<std::int32_t>();
  batch.logits = logits.get();
  sc_optimizer optimizer = SC_OPTIMIZER_INIT;
  optimizer.kind = optimizer_kind;
  optimizer.moments = moments.get();
  sc_net_result result = SC_NET_RESULT_INIT;
  for (const std::int64_t count : {setting.batch, std::int64_t{2}}) {
    batch.count = count;
    logits.reveal();
    check(
        sc_net_train(net, weights.get(), &batch, &optimizer, &result, &workspace.context, &error));
    logits.expect_secret("a training step");
  }
  logits.reveal();
  check(sc_net_predict(net, weights.get(), &batch, &result, &workspace.context, &error));
  logits.expect_secret("a prediction");

  for (const sc_layer& layer : layers) note("layer", layer.kind);
  for (const graph::Plan* plan : {net->prediction, net->training, net->short_training}) {
    if (plan != nullptr) note_steps(*plan);
  }
  if (net->short_training != nullptr) note("statistics of a short batch");
  if (net->is_sharded) note(net->lane_axis == 0 ? "shards" : "a fixed number of samples");
}

}  // namespace specconv::oblivious
