#include "graphs.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "io/json.hpp"
#include "io/limits.hpp"

namespace specconv::cli {
namespace {

using Step = host::Profile::Step;

io::Json step_line(const Step& step) {
  return {
      {"name", step.name}, {"type", step.work}, {"output", step.shape}, {"method", step.method}};
}

// Null stands for a size, or a whole shape, that is free.
io::Json tensor_line(const sc_tensor& tensor) {
  io::Json shape = tensor.rank < 0 ? io::Json() : io::Json::array();
  for (const std::int64_t size : io::shape_of(tensor))
    shape.push_back(size < 0 ? io::Json() : io::Json(size));
  return {{"name", tensor.name}, {"shape", shape}};
}

std::string step_text(const Step& step) {
  return fmt::format("{:<24} {:<9} {:<16} {}", step.work, step.method, shape_text(step.shape),
                     printable(step.name));
}

const std::string kStepHeader =
    fmt::format("{:<24} {:<9} {:<16} layer", "work", "method", "result");

// Random inputs, and room for the results.
class Trial {
 public:
  Trial(host::Model& model, const LayerOptions& options) : model_(model) {
    const sc_graph& graph = model.graph();
    if (!options.input.empty() &&
        (graph.input_count != 1 || options.input.size() > SC_MAX_TENSOR_RANK)) {
      throw UsageError("--input is for a model with one input, of up to 8 axes");
    }
    for (sc_tensor input : std::span(graph.inputs, graph.input_count)) {
      if (!options.input.empty()) input.rank = static_cast<std::int32_t>(options.input.size());
      std::copy(options.input.begin(), options.input.end(), input.shape);
      input = with_sizes(input, {});
      if (input.type != SC_ELEMENT_FLOAT32 || has_free_sizes(input)) {
        throw UsageError(fmt::format(
            "input \"{}\" is {}; bench needs float32 of known sizes, which --input gives",
            printable(input.name), shape_text(input)));
      }
      inputs_.push_back(input);
    }
    plan_ = model.plan_for(inputs_.data());
    std::minstd_rand
        generator;  // NOLINT(cert-msc32-c,cert-msc51-cpp): each run times the same data
    for (sc_tensor& input : inputs_) {
      std::vector<float>& values = arrays_.emplace_back(io::element_count(input));
      for (float& value : values) value = std::uniform_real_distribution<float>()(generator);
      input.data = values.data();
    }
    for (std::int64_t i = 0; i < graph.output_count; ++i) {
      const sc_tensor output = plan_->output(i);
      const std::size_t bytes = io::element_count(output) * sc_element_bytes(output.type);
      outputs_.push_back(arrays_.emplace_back(bytes / sizeof(float) + 1).data());
    }
  }

  double seconds_of_a_run() {
    const double start = seconds_now();
    model_.run(*plan_, inputs_.data(), outputs_.data());
    return seconds_now() - start;
  }

 private:
  host::Model& model_;
  std::shared_ptr<host::Model::Plan> plan_;
  std::vector<sc_tensor> inputs_;
  std::vector<void*> outputs_;
  std::vector<std::vector<float>> arrays_;
};

std::unique_ptr<host::Model> open_graph(const std::string& path, const CommonOptions& common) {
  const host::OwnedGraph graph = quoting_safely([&] { return io::load_graph(path); });
  return within_graph(path, [&] { return start_graph(graph, common); });
}

}  // namespace

std::unique_ptr<host::Model> start_graph(const host::OwnedGraph& graph,
                                         const CommonOptions& common) {
  sc_graph_options options = SC_GRAPH_OPTIONS_INIT;
  options.algorithm = common.algorithm.value_or(SC_ALGORITHM_AUTO);
  if (common.bfloat16 == true) options.precision = SC_PRECISION_BFLOAT16;
  return std::make_unique<host::Model>(graph, &options);
}

io::OnnxFile open_onnx(const std::string& path) {
  io::OnnxFile file = quoting_safely([&] { return io::load_onnx(path); });
  within_graph(path, [&] { start_graph(file.graph, {}); });
  return file;
}

std::int64_t parameter_count(const sc_graph& graph) {
  std::int64_t count = 0;
  for (const sc_tensor& constant : std::span(graph.constants, graph.constant_count)) {
    if (constant.type == SC_ELEMENT_FLOAT32) count += io::element_count(constant);
  }
  return count;
}

std::string shape_text(std::span<const std::int64_t> shape) {
  std::string text;
  for (const std::int64_t size : shape) {
    text.append(text.empty() ? "" : "x").append(size < 0 ? "?" : std::to_string(size));
  }
  return text.empty() ? "1" : text;
}

std::string shape_text(const sc_tensor& tensor) {
  return tensor.rank < 0 ? "of any shape" : shape_text(io::shape_of(tensor));
}

bool takes_images(const sc_graph& graph) {
  if (graph.input_count != 1 || graph.inputs[0].rank != 4 ||
      graph.inputs[0].type != SC_ELEMENT_FLOAT32)
    return false;
  const std::int64_t channels = image_shape(graph.inputs[0]).channels;
  return channels < 0 || channels == 1 || channels == 3;
}

sc_tensor image_input(const sc_graph& graph) {
  if (takes_images(graph)) return graph.inputs[0];
  throw io::DataError(
      "it does not take one batch of grey or colour images in float32; `specconv info` lists its "
      "inputs");
}

bool has_channels_last(const sc_tensor& image) {
  const auto are_colours = [&](int axis) {
    return image.shape[axis] == 1 || image.shape[axis] == 3;
  };
  return are_colours(3) && !are_colours(1);
}

bool has_free_sizes(const sc_tensor& input) {
  return input.rank < 0 ||
         std::ranges::any_of(io::shape_of(input), [](auto size) { return size < 0; });
}

sc_tensor with_sizes(sc_tensor input, const io::ImageShape& options) {
  if (input.rank > 0 && input.shape[0] < 0) input.shape[0] = 1;
  if (input.rank != 4) return input;
  const std::int64_t given[] = {options.channels, options.height, options.width};
  const int shift = has_channels_last(input) ? 1 : 0;
  for (int axis = 1; axis < 4; ++axis) {
    const std::int64_t size = given[(axis - 1 + shift) % 3];
    if (size > 0) input.shape[axis] = size;
  }
  return input;
}

sc_tensor with_free_sizes(const sc_tensor& input, const io::ImageShape& options) {
  sc_tensor filled = with_sizes(input, options);
  for (int axis = 0; axis < input.rank; ++axis) {
    if (input.shape[axis] >= 0) filled.shape[axis] = input.shape[axis];
  }
  return filled;
}

io::ImageShape image_shape(const sc_tensor& image) {
  const std::int64_t* const sizes = image.shape;
  return has_channels_last(image) ? io::ImageShape{sizes[3], sizes[1], sizes[2]}
                                  : io::ImageShape{sizes[1], sizes[2], sizes[3]};
}

io::ImageShape checked_image_shape(const sc_tensor& image) {
  const io::ImageShape shape = image_shape(image);
  if (std::max(shape.height, shape.width) <= io::kMaxInputSide) return shape;
  throw io::DataError("its input is {}, over the limit of {} pixels a side", shape_text(image),
                      io::kMaxInputSide);
}

std::int64_t classes_in(const io::Sizes& output, std::int64_t batch) {
  if (output.empty() || output[0] != batch) return 0;
  const std::int64_t count =
      std::reduce(output.begin() + 1, output.end(), std::int64_t{1}, std::multiplies());
  return count == 1 || std::find(output.begin() + 1, output.end(), count) != output.end() ? count
                                                                                          : 0;
}

int describe_graph(const InfoOptions& options, const CommonOptions& common) {
  if (options.description)
    throw UsageError("an ONNX file has no description; leave out --description");
  const auto model = open_graph(options.model, common);
  const sc_graph& graph = model->graph();
  std::vector<sc_tensor> inputs, outputs;
  bool can_plan = true;
  for (const sc_tensor& input : std::span(graph.inputs, graph.input_count)) {
    inputs.push_back(with_sizes(input, options.input));
    can_plan = can_plan && input.type == SC_ELEMENT_FLOAT32 && !has_free_sizes(inputs.back());
  }
  const auto plan = can_plan ? model->plan_for(inputs.data()) : nullptr;
  for (std::int64_t i = 0; i < graph.output_count; ++i) {
    outputs.push_back(plan ? plan->output(i) : sc_tensor{0, graph.outputs[i], 0, -1, {}, nullptr});
  }
  const std::vector<Step> steps = plan ? model->profiles()[0].steps : std::vector<Step>();
  const std::string name = io::Path(options.model).stem();
  inputs.assign(graph.inputs, graph.inputs + graph.input_count);

  if (common.json) {
    io::Json line = {
        {"name", name}, {"opset", graph.opset}, {"parameters", parameter_count(graph)}};
    for (const char* list : {"inputs", "outputs", "layers"}) line[list] = io::Json::array();
    for (const sc_tensor& input : inputs) line["inputs"].push_back(tensor_line(input));
    for (const sc_tensor& output : outputs) line["outputs"].push_back(tensor_line(output));
    for (const Step& step : steps) line["layers"].push_back(step_line(step));
    print_json(line);
    return 0;
  }
  fmt::print("{}: ONNX opset {}, {} nodes, {} parameters\n", printable(name), graph.opset,
             graph.node_count, parameter_count(graph));
  for (const sc_tensor& input : inputs)
    fmt::print("input {}: {}\n", printable(input.name), shape_text(input));
  for (const sc_tensor& output : outputs)
    fmt::print("output {}: {}\n", printable(output.name), shape_text(output));
  fmt::print("{}\n",
             plan ? kStepHeader : "its steps depend on its inputs' sizes; --size gives an image's");
  for (const Step& step : steps) fmt::print("{}\n", step_text(step));
  return 0;
}

int time_graph(const LayerOptions& options, const CommonOptions& common) {
  const double start = seconds_now();
  const auto model = open_graph(options.model, common);
  Trial trial(*model, options);
  trial.seconds_of_a_run();
  const double ready = seconds_now(), deadline = ready + options.seconds.value_or(2);
  std::vector<double> times;
  while (times.size() < 3 || seconds_now() < deadline) times.push_back(trial.seconds_of_a_run());
  std::sort(times.begin(), times.end());
  const double median = times[times.size() / 2];

  host::Profile profile = model->profiles()[0];
  std::ranges::stable_sort(profile.steps, std::greater(), &Step::seconds);
  double total = 1e-12;
  for (Step& step : profile.steps) total += step.seconds /= static_cast<double>(profile.runs);
  if (common.json) {
    io::Json line = {{"seconds", median},
                     {"runs", times.size()},
                     {"first_answer_seconds", ready - start},
                     {"prepared_bytes", model->prepared_bytes()}};
    for (const Step& step : profile.steps)
      line["layers"].emplace_back(step_line(step))["seconds"] = step.seconds;
    print_json(line);
    return 0;
  }
  fmt::print(
      "{:.3f} ms a run (the median of {}); loaded and answered in {:.2f} s, with {:.1f} MB of "
      "prepared weights\n",
      1e3 * median, times.size(), ready - start,
      static_cast<double>(model->prepared_bytes()) / 1e6);
  fmt::print("      ms   share  {}\n", kStepHeader);
  for (const Step& step : profile.steps) {
    fmt::print("{:8.3f}  {:5.1f}%  {}\n", 1e3 * step.seconds, 100 * step.seconds / total,
               step_text(step));
  }
  return 0;
}

}  // namespace specconv::cli
