// Runs an ONNX file, or trains one of the command's models, on simulated cores. For each number of
// them it prints a line of JSON, whose "error" is the result's distance from that of the first.
#include <specconv/host.h>
#include <specconv/model.h>

#include <cmath>
#include <cstdio>
#include <memory>
#include <nlohmann/json.hpp>
#include <random>

#include "io/error.hpp"
#include "io/models/network.hpp"
#include "simulated_cores.hpp"

namespace {

using namespace specconv::io;
using nlohmann::json;

struct Outcome {
  double seconds;
  std::vector<float> result;
  json steps = json::array();
};

std::size_t elements_of(const sc_tensor& tensor) {
  std::int64_t count = 1;
  for (int axis = 0; axis < tensor.rank; ++axis) count *= tensor.shape[axis];
  return count;
}

std::vector<float> random_numbers(std::size_t count) {
  std::mt19937 generator(count);
  std::normal_distribution<float> normal;
  std::vector<float> numbers(count);
  for (float& number : numbers) number = normal(generator);
  return numbers;
}

json describe_steps(const sc_graph_plan* plan, const std::vector<double>& seconds) {
  json steps = json::array();
  for (std::int64_t i = 0; i < std::ssize(seconds); ++i) {
    sc_graph_step step = SC_GRAPH_STEP_INIT;
    call(sc_graph_describe_step, plan, i, &step);
    steps.push_back(
        {{"name", step.name},
         {"work", step.work},
         {"method", step.algorithm != SC_ALGORITHM_AUTO ? sc_algorithm_name(step.algorithm) : ""},
         {"shape", std::vector(step.shape, step.shape + step.rank)},
         {"seconds", seconds[i]}});
  }
  return steps;
}

Outcome infer(const sc_graph& graph, int cores, int runs) {
  const sc_tensor& input = *graph.inputs;
  if (graph.input_count != 1 || input.type != SC_ELEMENT_FLOAT32)
    throw DataError("the model must have one input, of float32");
  sc_machine machine = SC_MACHINE_INIT;
  call(sc_host_machine, &machine);
  machine.threads = cores;
  sc_graph_options options = SC_GRAPH_OPTIONS_INIT;
  options.machine = &machine;
  specconv::host::Blocks memory;
  sc_graph_plan* plan = nullptr;
  call(sc_graph_plan_init, &graph, &input, &options, specconv::host::Blocks::allocate, &memory,
       &plan);
  sc_context context = SC_CONTEXT_INIT;
  call(sc_host_context, sc_graph_workspace_bytes(plan), &context);
  context.parallel_for = nullptr;
  call(sc_graph_prepare, plan, &context);

  const std::vector<float> image = random_numbers(elements_of(input));
  const void* const inputs[] = {image.data()};
  std::vector<std::vector<float>> results;
  std::vector<void*> outputs;
  for (std::int64_t i = 0; i < graph.output_count; ++i) {
    sc_tensor output = SC_TENSOR_INIT;
    call(sc_graph_describe_output, plan, i, &output);
    if (output.type != SC_ELEMENT_FLOAT32) throw DataError("{} must be of float32", output.name);
    outputs.push_back(results.emplace_back(elements_of(output)).data());
  }
  std::vector<double> quickest(sc_graph_step_count(plan), INFINITY), latest(quickest.size());
  context.clock = SimulatedCores::clock;
  context.phase_times = latest.data();
  const double seconds = SimulatedCores::the().seconds_of(context, runs, [&](sc_context lent) {
    std::ranges::fill(latest, 0);
    call(sc_graph_run, plan, inputs, outputs.data(), &lent);
    std::ranges::transform(quickest, latest, quickest.begin(), std::ranges::min);
  });
  return {seconds, results.front(), describe_steps(plan, quickest)};
}

// On images like MNIST's. The result is the gradient at the first weights.
Outcome train(const std::string& name, std::int64_t count, int cores, int runs) {
  constexpr ImageShape kShape = {1, 28, 28};
  constexpr std::int64_t kClasses = 10;
  Description model = load_description(name);
  model.resolve(kShape, kClasses);
  const Network network(model, {.training = true, .batch = count, .threads = cores});
  std::vector<float> weights(network.info().weight_count);
  std::vector<float> gradient(network.info().parameter_count), moments(2 * gradient.size());
  call(sc_net_randomize, network.get(), 0, weights.data());
  const std::vector<float> images = random_numbers(count * kShape.bytes());
  std::vector<std::int32_t> labels(count);
  for (std::int64_t i = 0; i < count; ++i) labels[i] = static_cast<std::int32_t>(i % kClasses);
  sc_batch batch = SC_BATCH_INIT;
  batch.count = count;
  batch.pixels = SC_PIXELS_REAL;
  batch.images = images.data();
  batch.labels = labels.data();
  sc_context context = network.context();
  context.parallel_for = nullptr;
  call(sc_net_gradient, network.get(), weights.data(), &batch, gradient.data(), nullptr, &context);
  sc_optimizer optimizer = SC_OPTIMIZER_INIT;
  optimizer.moments = moments.data();
  const double seconds = SimulatedCores::the().seconds_of(context, runs, [&](sc_context lent) {
    call(sc_net_train, network.get(), weights.data(), &batch, &optimizer, nullptr, &lent);
    ++batch.step;
  });
  return {seconds, gradient};
}

double relative_error(const std::vector<float>& result, const std::vector<float>& reference) {
  double difference = 0, norm = 0;
  for (std::size_t i = 0; i < result.size(); ++i) {
    difference += std::pow(result[i] - reference[i], 2);
    norm += std::pow(reference[i], 2);
  }
  return std::sqrt(difference / norm);
}

}  // namespace

int main(int argc, char** argv) try {
  const bool trains = argc > 1 && std::string_view(argv[1]) == "--train";
  const int first_count = trains ? 5 : 3;
  if (argc <= first_count)
    throw DataError("usage: simulate_cores (FILE.onnx | --train MODEL BATCH) RUNS CORES...");
  const int runs = std::max(std::stoi(argv[first_count - 1]), 1);
  sc_model* model = nullptr;
  if (!trains) call(sc_model_load, argv[1], nullptr, &model);
  const std::unique_ptr<sc_model, void (*)(sc_model*)> owner(model, sc_model_destroy);
  std::vector<float> reference;
  for (int i = first_count; i < argc; ++i) {
    const int cores = std::stoi(argv[i]);
    const Outcome outcome = trains ? train(argv[2], std::stoll(argv[3]), cores, runs)
                                   : infer(*sc_model_graph(model), cores, runs);
    if (i == first_count) reference = outcome.result;
    const json line = {{"cores", cores},
                       {"seconds", outcome.seconds},
                       {"calls", SimulatedCores::the().calls()},
                       {"error", relative_error(outcome.result, reference)},
                       {"steps", outcome.steps}};
    std::puts(line.dump().c_str());
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
