#include "graph_reports.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "graph_trial.hpp"
#include "io/json.hpp"
#include "ops/builder.hpp"

namespace specconv::cli {
namespace {

using Step = host::Profile::Step;

io::Json step_line(const Step& step) {
  return {
      {"name", step.name}, {"type", step.work}, {"output", step.shape}, {"method", step.method}};
}

// Whether there is a type to tell, other than the usual one.
bool shows_type(const sc_tensor& tensor) {
  return tensor.type != SC_ELEMENT_FLOAT32 && tensor.type != 0;
}

// For each axis, the name that the file gives its size if that is free, or else an empty one.
io::Names free_size_names(const host::Model& model, const sc_tensor& tensor) {
  const auto found = model.notes().declarations.find(tensor.name);
  io::Names names =
      found != model.notes().declarations.end() ? found->second.size_names : io::Names();
  names.resize(std::max<std::int64_t>(tensor.rank, 0));
  for (std::size_t axis = 0; axis < names.size(); ++axis) {
    if (tensor.shape[axis] >= 0 || names[axis] == "?") names[axis].clear();
  }
  return names;
}

// Null stands for a size, or a whole shape, that is free.
io::Json tensor_line(const sc_tensor& tensor) {
  io::Json shape = tensor.rank < 0 ? io::Json() : io::Json::array();
  for (const std::int64_t size : io::shape_of(tensor))
    shape.push_back(size < 0 ? io::Json() : io::Json(size));
  io::Json line = {{"name", tensor.name}, {"shape", shape}};
  if (shows_type(tensor)) line["type"] = ops::type_name(tensor.type);
  return line;
}

// Such as "input tokens: [batch]x?x50, int32".
void print_tensor(const char* kind, const host::Model& model, const sc_tensor& tensor) {
  io::Names sizes = free_size_names(model, tensor);
  for (const std::int64_t* size = tensor.shape; std::string & text : sizes) {
    text = text.empty() ? shape_text({size, 1}) : fmt::format("[{}]", printable(text));
    ++size;
  }
  fmt::print("{} {}: {}{}\n", kind, printable(tensor.name),
             sizes.empty() ? shape_text(tensor) : fmt::format("{}", fmt::join(sizes, "x")),
             shows_type(tensor) ? fmt::format(", {}", ops::type_name(tensor.type)) : "");
}

std::string step_text(const Step& step) {
  return fmt::format("{:<24} {:<9} {:<16} {}", step.work, step.method, shape_text(step.shape),
                     printable(step.name));
}

const std::string kStepHeader =
    fmt::format("{:<24} {:<9} {:<16} layer", "work", "method", "result");

std::unique_ptr<host::Model> open_graph(const std::string& path, const CommonOptions& common) {
  const host::OwnedGraph graph = quoting_safely([&] { return io::load_graph(path); });
  return within_graph(path, [&] { return start_graph(graph, common); });
}

// A value may be a whole alphabet, so only its start is shown.
void print_notes(const host::Notes::ByName<std::string>& notes, std::string_view kind) {
  constexpr std::size_t kMostBytes = 60;
  for (const auto& [key, value] : notes) {
    std::size_t shown = std::min(value.size(), kMostBytes);
    while (shown > 0 && (value[shown] & 0xC0) == 0x80) --shown;  // to the start of a character
    fmt::print("{}{}: {}{}\n", kind, printable(key), printable(value.substr(0, shown)),
               shown < value.size() ? fmt::format("... ({} bytes)", value.size()) : "");
  }
}

}  // namespace

int describe_graph(const InfoOptions& options, const CommonOptions& common) {
  if (options.description)
    throw UsageError("an ONNX file has no description; leave out --description");
  const auto model = open_graph(options.model, common);
  const sc_graph& graph = model->graph();
  const host::Notes& notes = model->notes();
  const Trial trial =
      within_graph(options.model, [&] { return Trial(*model, options.arrays, options.input); });
  const host::Model::Plan* const plan = trial.lack().empty() ? &trial.plan() : nullptr;
  const std::span inputs(graph.inputs, graph.input_count);
  std::vector<sc_tensor> outputs;
  outputs.reserve(graph.output_count);
  for (std::int64_t i = 0; i < graph.output_count; ++i)
    outputs.push_back(plan ? plan->output(i) : notes.declarations.at(graph.outputs[i]).tensor);
  const std::vector<Step> steps = plan ? model->profiles()[0].steps : std::vector<Step>();
  const std::string name = io::Path(options.model).stem();

  if (common.json) {
    io::Json line = {{"name", name},
                     {"opset", graph.opset},
                     {"parameters", parameter_count(graph)},
                     {"origin", notes.origin},
                     {"metadata", notes.metadata}};
    for (const char* list : {"inputs", "outputs", "layers"}) line[list] = io::Json::array();
    for (const sc_tensor& input : inputs) line["inputs"].push_back(tensor_line(input));
    for (const sc_tensor& output : outputs) line["outputs"].push_back(tensor_line(output));
    for (const Step& step : steps) line["layers"].push_back(step_line(step));
    print_json(line);
    return 0;
  }
  fmt::print("{}: ONNX opset {}, {} nodes, {} parameters\n", printable(name), graph.opset,
             graph.node_count, parameter_count(graph));
  print_notes(notes.origin, "");
  print_notes(notes.metadata, "metadata ");
  for (const sc_tensor& input : inputs) print_tensor("input", *model, input);
  for (const sc_tensor& output : outputs) print_tensor("output", *model, output);
  fmt::print("{}\n", plan ? kStepHeader : "to list its steps, " + trial.lack());
  for (const Step& step : steps) fmt::print("{}\n", step_text(step));
  return 0;
}

int time_graph(const LayerOptions& options, const CommonOptions& common) {
  const double start = seconds_now();
  const auto model = open_graph(options.model, common);
  const std::span inputs(model->graph().inputs, model->graph().input_count);
  if (is_given(options.image) && std::ranges::count(inputs, 4, &sc_tensor::rank) == 0) {
    throw UsageError(fmt::format(
        "--size and --channels are for images, but no input of {} has four axes; give --input",
        options.model));
  }
  Trial trial =
      within_graph(options.model, [&] { return Trial(*model, options.arrays, options.image); });
  if (!trial.lack().empty())
    throw UsageError(fmt::format("to time {}, {}", options.model, trial.lack()));
  within_graph(options.model, [&] { trial.run_first(); });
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
    for (const sc_tensor& input : trial.inputs()) line["inputs"].push_back(tensor_line(input));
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
  for (const sc_tensor& input : trial.inputs()) print_tensor("input", *model, input);
  fmt::print("      ms   share  {}\n", kStepHeader);
  for (const Step& step : profile.steps) {
    fmt::print("{:8.3f}  {:5.1f}%  {}\n", 1e3 * step.seconds, 100 * step.seconds / total,
               step_text(step));
  }
  return 0;
}

}  // namespace specconv::cli
