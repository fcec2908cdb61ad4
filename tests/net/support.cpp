#include "support.hpp"

#include <algorithm>
#include <random>

namespace specconv::test {

sc_layer layer(sc_layer_kind kind, const char* name, const char* input) {
  sc_layer made = SC_LAYER_INIT;
  made.kind = kind;
  return named(name, made, input);
}

sc_layer pool(sc_layer_kind kind, int kernel, int stride, int padding) {
  sc_layer made = layer(kind);
  std::fill_n(made.kernel, 2, kernel);
  std::fill_n(made.stride, 2, stride);
  std::fill_n(made.padding, 2, padding);
  return made;
}

sc_layer conv(int outputs, int kernel, int padding, int stride) {
  sc_layer made = pool(SC_LAYER_CONV, kernel, stride, padding);
  made.outputs = outputs;
  return made;
}

sc_layer linear(int outputs) {
  sc_layer made = layer(SC_LAYER_LINEAR);
  made.outputs = outputs;
  return made;
}

sc_layer dropout(double rate) {
  sc_layer made = layer(SC_LAYER_DROPOUT);
  made.rate = rate;
  return made;
}

sc_layer add(const char* first, const char* second) {
  sc_layer made = layer(SC_LAYER_ADD, nullptr, first);
  made.inputs[1] = second;
  return made;
}

sc_layer named(const char* name, sc_layer layer, const char* input) {
  layer.name = name;
  if (input != nullptr) layer.inputs[0] = input;
  return layer;
}

sc_layer flagged(std::uint32_t flags, sc_layer layer) {
  layer.flags = flags;
  return layer;
}

std::vector<sc_layer> lenet5() {
  const sc_layer relu = layer(SC_LAYER_RELU);
  const sc_layer halve = pool(SC_LAYER_MAX_POOL, 2);
  return {conv(6, 5, 2), relu, halve, conv(16, 5), relu, halve, conv(120, 5), relu, linear(10)};
}

std::vector<sc_isa> supported_isas() {
  std::vector<sc_isa> isas;
  for (sc_isa isa = SC_ISA_SCALAR; sc_isa_name(isa) != nullptr; ++isa) {
    if (sc_host_supports(isa) != 0) isas.push_back(isa);
  }
  return isas;
}

constexpr std::size_t kGuardBytes = 256;
constexpr unsigned char kPoison = 0xFF;

std::vector<sc_layer> layers_that_keep_their_shape() {
  sc_layer depthwise = conv(4, 3, 1), gate = add(nullptr, "stem"),
           leaky = layer(SC_LAYER_LEAKY_RELU);
  depthwise.groups = 4;
  gate.kind = SC_LAYER_MULTIPLY;
  leaky.slope = 0.2;
  std::vector<sc_layer> all = {conv(4, 3, 1),
                               flagged(SC_LAYER_NO_BIAS, conv(4, 1)),
                               depthwise,
                               pool(SC_LAYER_MAX_POOL, 3, 1, 1),
                               pool(SC_LAYER_AVERAGE_POOL, 3, 1, 1),
                               add(nullptr, "stem"),
                               gate,
                               leaky,
                               dropout(0.2),
                               flagged(SC_LAYER_FIXED_STATISTICS, layer(SC_LAYER_BATCH_NORM))};
  for (const sc_layer_kind kind :
       {SC_LAYER_RELU, SC_LAYER_TANH, SC_LAYER_BATCH_NORM, SC_LAYER_LAYER_NORM, SC_LAYER_RELU6,
        SC_LAYER_SIGMOID, SC_LAYER_HARD_SIGMOID, SC_LAYER_SILU, SC_LAYER_HARD_SWISH, SC_LAYER_GELU})
    all.push_back(layer(kind));
  return all;
}

Spec long_run_of(const sc_layer& repeated) {
  Spec spec{std::vector<sc_layer>(100, repeated)};
  spec.layers.front() = named("stem", conv(4, 3, 1));
  spec.layers.back() = linear(3);
  return spec;
}

Spec random_spec(std::mt19937& random) {
  const std::vector<sc_layer> choices = layers_that_keep_their_shape();
  const sc_layer endings[] = {pool(SC_LAYER_MAX_POOL, 2), pool(SC_LAYER_AVERAGE_POOL, 2),
                              layer(SC_LAYER_GLOBAL_AVERAGE_POOL), conv(3, 2, 0, 2)};
  Spec spec{{named("stem", conv(4, 3, 1))}};
  for (auto count = random() % 7; count > 0; --count)
    spec.layers.push_back(choices[random() % choices.size()]);
  spec.layers.push_back(endings[random() % std::size(endings)]);
  spec.layers.push_back(linear(3));
  return spec;
}

template <class T>
TestNet<T>::TestNet(const Spec& spec) {
  sc_net_description description = SC_NET_DESCRIPTION_INIT;
  description.dtype = sizeof(T) == 4 ? SC_FLOAT32 : SC_FLOAT64;
  description.flags = spec.flags;
  std::copy(spec.input.begin(), spec.input.end(), description.input_shape);
  description.layers = spec.layers.data();
  description.layer_count = static_cast<std::int32_t>(spec.layers.size());
  description.loss = spec.loss;
  sc_machine machine = SC_MACHINE_INIT;
  machine.isa = spec.isa;
  machine.threads = spec.threads;
  const sc_net_options options = {
      sizeof options, spec.mode,         spec.algorithm,           spec.batch,         &machine,
      spec.schedule,  spec.option_flags, spec.workspace_cap_bytes, spec.frozen_layers, nullptr,
      nullptr};
  memory_.assign(sc_net_bytes(&description) + 1, kPoison);
  planned = sc_net_init(&description, &options, &memory_[1], memory_.size() - 1, &net, &error);
  if (planned != SC_OK) return;

  sc_net_describe(net, &info, nullptr);
  weights.resize(info.weight_count);
  sc_net_randomize(net, 1, weights.data(), nullptr);
  std::mt19937 random(2);
  const auto signed_unit = [&] { return static_cast<float>(random()) * 0x1p-31F - 1; };
  // Zero biases and unit scales would hide faults.
  for (T& weight : weights) weight = static_cast<float>(weight) + 0.05F * signed_unit();
  images.resize(spec.batch * spec.input[0] * spec.input[1] * spec.input[2]);
  std::generate(images.begin(), images.end(), signed_unit);
  labels.resize(spec.batch);
  for (std::int32_t& label : labels) label = static_cast<std::int32_t>(random() % info.class_count);
  logits.resize(spec.batch * info.class_count);
  gradient.resize(info.parameter_count);
  moments.resize(2 * info.parameter_count);
  batch = {
      sizeof batch, spec.batch, images.data(), SC_PIXELS_REAL, labels.data(), logits.data(), 3, 0};

  sc_host_context(0, &context, nullptr);
  workspace_.resize(1 + info.workspace_bytes + kGuardBytes);
  context.workspace = &workspace_[1];
  context.workspace_bytes = info.workspace_bytes;
}

template <class T>
template <class Call>
sc_status TestNet<T>::guarded(const Call& call) {
  EXPECT_EQ(planned, SC_OK) << message();
  std::fill(workspace_.begin(), workspace_.end(), kPoison);
  const sc_status status = planned == SC_OK ? call() : planned;
  EXPECT_TRUE(planned != SC_OK ||
              std::count(workspace_.end() - kGuardBytes, workspace_.end(), kPoison) == kGuardBytes);
  return status;
}

template <class T>
sc_status TestNet<T>::predict() {
  return guarded(
      [&] { return sc_net_predict(net, weights.data(), &batch, &result, &context, &error); });
}

template <class T>
sc_status TestNet<T>::differentiate() {
  return guarded([&] {
    return sc_net_gradient(net, weights.data(), &batch, gradient.data(), &result, &context, &error);
  });
}

template <class T>
sc_status TestNet<T>::train(sc_optimizer optimizer) {
  optimizer.moments = moments.data();
  return guarded([&] {
    return sc_net_train(net, weights.data(), &batch, &optimizer, &result, &context, &error);
  });
}

template class TestNet<float>;
template class TestNet<double>;

}  // namespace specconv::test
