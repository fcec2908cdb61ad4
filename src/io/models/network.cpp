#include "io/models/network.hpp"

#include <specconv/host.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "host/pages.hpp"
#include "io/error.hpp"
#include "io/limits.hpp"

namespace specconv::io {

std::vector<std::string_view> algorithm_names() {
  std::vector<std::string_view> names;
  for (sc_algorithm i = 0; sc_algorithm_name(i) != nullptr; ++i)
    names.emplace_back(sc_algorithm_name(i));
  return names;
}

Values::Values(sc_dtype dtype, std::int64_t count) : dtype_(dtype) {
  bytes_.reserve(count * item_bytes());
  host::advise_huge_pages(bytes_.data(), bytes_.capacity());
  bytes_.resize(count * item_bytes());
}

double Values::get(std::int64_t index) const {
  if (dtype_ == SC_FLOAT32) return reinterpret_cast<const float*>(data())[index];
  return reinterpret_cast<const double*>(data())[index];
}

void Values::set(std::int64_t index, double value) {
  if (dtype_ == SC_FLOAT32) {
    reinterpret_cast<float*>(data())[index] = static_cast<float>(value);
  } else {
    reinterpret_cast<double*>(data())[index] = value;
  }
}

bool Values::is_finite() const {
  const auto all_finite = [end = count()](const auto* values) {
    return std::count_if(values, values + end, [](auto x) { return std::isfinite(x); }) == end;
  };
  return dtype_ == SC_FLOAT32 ? all_finite(reinterpret_cast<const float*>(data()))
                              : all_finite(reinterpret_cast<const double*>(data()));
}

Values Values::as(sc_dtype dtype) const {
  Values converted(dtype, count());
  for (std::int64_t i = 0, end = count(); i < end; ++i) converted.set(i, get(i));
  return converted;
}

void check(sc_status status, const sc_error& error) {
  if (status != SC_OK) throw DataError("{}", error.message);
}

Network::Network(Description description, const Plan& plan) : description_(std::move(description)) {
  std::vector<sc_layer> layers;
  for (const Layer& layer : description_.layers) {
    sc_layer& linked = layers.emplace_back(layer.settings);
    linked.name = layer.name.c_str();
    for (std::size_t i = 0; i < layer.inputs.size(); ++i)
      linked.inputs[i] = layer.inputs[i].c_str();
    linked.connections = layer.connections.empty() ? nullptr : layer.connections.data();
    linked.connections_bytes = layer.connections.size();
    if (layer.graph) linked.graph = &graphs_.emplace_back(layer.graph->view());
  }
  sc_net_description graph = SC_NET_DESCRIPTION_INIT;
  graph.dtype = plan.dtype;
  graph.flags = description_.standardize ? SC_NET_STANDARDIZE : 0;
  graph.input_shape[0] = description_.input.channels;
  graph.input_shape[1] = description_.input.height;
  graph.input_shape[2] = description_.input.width;
  graph.layers = layers.data();
  graph.layer_count = static_cast<std::int32_t>(layers.size());
  graph.loss = description_.loss;
  std::ranges::copy(description_.channel_levels.mean, graph.mean);
  std::ranges::copy(description_.channel_levels.deviation, graph.deviation);

  sc_machine machine = SC_MACHINE_INIT;
  call(sc_host_machine, &machine);
  if (plan.threads > 0) machine.threads = plan.threads;
  sc_net_options options = SC_NET_OPTIONS_INIT;
  options.mode = plan.training ? SC_NET_TRAINING : SC_NET_INFERENCE;
  options.algorithm = plan.engine.algorithm;
  options.flags = (plan.oblivious ? SC_NET_OBLIVIOUS : 0) |
                  (plan.engine.precision == SC_PRECISION_BFLOAT16 ? SC_NET_ALLOW_BFLOAT16 : 0) |
                  (plan.engine.precision == SC_PRECISION_INT16 ? SC_NET_ALLOW_INT16 : 0);
  options.batch = plan.batch;
  options.frozen_layers = plan.frozen_layers;
  options.machine = &machine;
  options.allocate = host::Blocks::allocate;
  options.heap = &memory_;
  plan.parts != nullptr ? call(sc_net_init_from, plan.parts, &graph, &options, nullptr, 0, &net_)
                        : call(sc_net_init, &graph, &options, nullptr, 0, &net_);
  call(sc_net_describe, net_, &info_);
  if (info_.class_count > kMaxClasses) {
    throw DataError("{} outputs pass the limit of {} classes", info_.class_count, kMaxClasses);
  }
}

sc_layer_info Network::layer_info(std::size_t layer) const {
  sc_layer_info found = SC_LAYER_INFO_INIT;
  call(sc_net_describe_layer, net_, static_cast<std::int32_t>(layer), &found);
  return found;
}

std::vector<TensorPlace> Network::tensors() const {
  std::vector<TensorPlace> places;
  for (std::int32_t i = 0; i < info_.tensor_count; ++i) {
    sc_tensor_info found = SC_TENSOR_INFO_INIT;
    call(sc_net_describe_tensor, net_, i, &found);
    places.push_back({description_.layers[found.layer].name + "." + found.role,
                      {found.shape, found.shape + found.rank},
                      found.offset,
                      found.count,
                      found.layer});
  }
  return places;
}

void Network::check_memory() const {
  // The system would grant more memory than it has, and kill the run later.
  static const auto installed =
      static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGE_SIZE));
  if (info_.workspace_bytes > installed) {
    throw DataError("the network needs {} MiB but this machine has {}; use a smaller batch or size",
                    info_.workspace_bytes >> 20, installed >> 20);
  }
}

sc_context Network::context() const {
  check_memory();
  sc_context context = SC_CONTEXT_INIT;
  call(sc_host_context, info_.workspace_bytes, &context);
  return context;
}

}  // namespace specconv::io
