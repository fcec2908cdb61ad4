// `specconv info`: this machine, or a model's layers.
#include <fmt/format.h>

#include <specconv/specconv.hpp>

#include "console.hpp"
#include "graph_reports.hpp"
#include "io/json.hpp"
#include "io/models/graph.hpp"
#include "run_setup.hpp"
#include "scoring.hpp"

namespace specconv::cli {
namespace {

void describe_machine(bool json) {
  const sc_machine machine = host_machine();
  io::Words sets;
  for (sc_isa isa = SC_ISA_SCALAR; sc_isa_name(isa) != nullptr; ++isa) {
    if (sc_host_supports(isa) != 0) sets.emplace_back(sc_isa_name(isa));
  }
  io::Words models;
  for (const io::BuiltIn& model : io::built_in_models()) models.push_back(model.name);
  if (json) {
    return print_json({{"version", sc_version()},
                       {"isa", sc_isa_name(machine.isa)},
                       {"isas", sets},
                       {"threads", machine.threads},
                       {"cache_bytes", {machine.l1_bytes, machine.l2_bytes, machine.l3_bytes}},
                       {"models", models}});
  }
  fmt::print("specconv {}\ninstruction set  {} (of {})\nthreads          {}\n", sc_version(),
             sc_isa_name(machine.isa), fmt::join(sets, ", "), machine.threads);
  fmt::print("caches           {}, {} and {} KiB\nmodels           {}\n", machine.l1_bytes >> 10,
             machine.l2_bytes >> 10, machine.l3_bytes >> 10, fmt::join(models, ", "));
}

bool is_description(const std::string& name) {
  return io::find_built_in(name) != nullptr || !std::filesystem::exists(name) ||
         io::lower_case(name).ends_with(".json");
}

// A description alone is shown as it would be for ten classes.
io::Model open_model(const InfoOptions& options) {
  if (!is_description(options.model)) return io::load_model(options.model);
  io::Model model;
  io::Description& description = model.description = find_description(options.model);
  description.resolve(input_shape(options.input, description, plain_shape(description)), 10);
  return model;
}

io::Json layer_lines(const io::Network& network) {
  const std::vector<io::Layer>& layers = network.description().layers;
  std::vector<std::int64_t> parameters(layers.size());
  for (const io::TensorPlace& tensor : network.tensors()) {
    if (tensor.offset < network.info().parameter_count) parameters[tensor.layer] += tensor.count;
  }
  io::Json lines;
  for (std::size_t i = 0; i < layers.size(); ++i) {
    lines.push_back({{"name", layers[i].name},
                     {"type", layers[i].type()},
                     {"output", network.layer_info(i).output_shape},
                     {"parameters", parameters[i]},
                     {"method", method_of(network, i)}});
  }
  return lines;
}

void print_model(const io::Model& model, const io::Network& network) {
  const io::ImageShape input = model.description.input;
  fmt::print("{}: input {}x{}x{}, {} parameters\n", printable(model.description.name),
             input.channels, input.height, input.width, network.info().parameter_count);
  constexpr std::string_view kRow = "{:<22} {:<16} {:>11} {:>10}  {}\n";
  fmt::print(kRow, "layer", "type", "output", "parameters", "method");
  for (const io::Json& line : layer_lines(network)) {
    const std::vector<std::int64_t> shape = line["output"];
    fmt::print(kRow, line["name"].get<std::string>(), line["type"].get<std::string>(),
               fmt::format("{}", fmt::join(shape, "x")), line["parameters"].get<std::int64_t>(),
               line["method"].get<std::string>());
  }
  if (!model.class_names.empty()) {
    fmt::print("classes: {}\n", printable(fmt::format("{}", fmt::join(model.class_names, ", "))));
  }
  if (!model.run) return;
  const io::Run& run = *model.run;
  fmt::print("trained for {} of {} epochs ({} steps)", run.history.size(), run.recipe.epochs,
             run.step);
  if (!run.history.empty() && run.history.back().has_test())
    fmt::print(", test accuracy {:.2f}%", 100 * run.history.back().test_accuracy);
  fmt::print("\n");
}

}  // namespace

int info(const InfoOptions& options, const CommonOptions& common) {
  if (options.model.empty()) {
    describe_machine(common.json);
    return 0;
  }
  const io::BuiltIn* built_in = io::find_built_in(options.model);
  if (options.description && built_in != nullptr && !common.json) {
    fmt::print("{}", built_in->text);
    return 0;
  }
  if (!is_description(options.model) && io::is_onnx(options.model))
    return describe_graph(options, common);
  if (!options.arrays.shapes.empty() || !options.arrays.values.empty())
    throw UsageError("--input and --value are for an ONNX file; give --size");
  const io::Model model = open_model(options);
  const io::Recipe& recipe = model.run ? model.run->recipe : model.description.recipe;
  const io::Plan plan = inference_plan(model, recipe.batch, common.engine());
  const io::Network network = [&] {
    try {
      return io::Network(model.description, plan);
    } catch (const io::DataError& error) {  // not advising(), which takes any semicolon for advice
      throw io::DataError("{}: {}; change --size{} or the network", options.model, error.what(),
                          common.algorithm ? ", --algorithm" : "");
    }
  }();
  if (options.description) {
    const io::Json description = io::description_json(model.description, recipe);
    fmt::print("{}\n", io::json_text(description, common.json ? -1 : 2));
  } else if (common.json) {
    const io::ImageShape input = model.description.input;
    io::Json line = {{"name", model.description.name},
                     {"input", {input.channels, input.height, input.width}},
                     {"parameters", network.info().parameter_count},
                     {"classes", model.class_names},
                     {"layers", layer_lines(network)}};
    if (model.run) line.update({{"step", model.run->step}, {"finished", model.run->is_finished()}});
    print_json(line);
  } else {
    print_model(model, network);
  }
  return 0;
}

}  // namespace specconv::cli
