#include "first_model.hpp"

#include <algorithm>

#include "console.hpp"
#include "graphs.hpp"
#include "image_graph.hpp"
#include "io/json.hpp"

namespace specconv::cli {
namespace {

std::optional<io::LooseModel> state_dict_backbone(const TrainOptions& options) {
  const auto file = std::make_shared<io::MappedFile>(options.init);
  if (!io::looks_like_safetensors(file->bytes())) return std::nullopt;
  io::LooseModel state{{}, io::parse_safetensors(file->bytes()), file};
  if (io::is_checkpoint(state.contents)) return std::nullopt;
  if (!options.model.empty()) state.description = find_description(options.model);
  io::tidy_state_dict(state);
  const std::optional<io::Description> description =
      options.model.empty() ? io::find_built_in_for(state.contents) : state.description;
  if (!description) {
    throw io::DataError(
        "its tensors are not those of resnet18, resnet50 or another built-in network; describe "
        "its own with --model, or export it to ONNX");
  }
  state.description = *description;
  replace_levels(options.levels, state.description);
  return state;
}

FirstModel under_new_head(io::LooseModel backbone, io::Model parent = {}) {
  FirstModel first{{backbone.description, {}, {}, {}}, std::move(backbone), std::move(parent)};
  io::open_head(first.model.description);
  const io::Description& description = first.model.description;
  const auto& tensors = first.backbone->contents.tensors;
  const auto head = tensors.find(description.layers[description.head()].name + ".weight");
  if (head != tensors.end() && !head->second.shape.empty())
    first.head_outputs = head->second.shape[0];
  first.model.description.recipe = io::fine_tuning_recipe(first.model.description);
  return first;
}

// For a graph that does not show what pixels it wants.
void guess_levels(const TrainOptions& options, const io::PixelWish& pixels,
                  io::Description& description) {
  if (pixels.range == io::PixelWish::kUnclear) {
    throw UsageError(
        options.init +
        " scales its pixels in a way that does not show their range; give --mean and --deviation");
  }
  if (description.input.channels != 3) return;
  // The whole network then trains on these, and the checkpoint keeps them, so any choice is
  // consistent.
  description.channel_levels = io::kImageNetLevels;
  note(
      "taking ImageNet's mean and deviation; if the network had others, give --mean and "
      "--deviation");
}

FirstModel graph_under_new_head(const TrainOptions& options, const host::OwnedGraph& source,
                                bool is_ours, io::Model parent) {
  return within_graph(options.init, [&] {
    ImageGraph graph(source, options.input, is_ours);
    const std::int64_t head_outputs = graph.take_off_head();
    io::LooseModel backbone = graph.as_layer(options.levels);
    io::Description& description = backbone.description;
    description.name = io::Path(options.init).stem();
    description.levels = parent.description.levels;
    if (options.levels == LevelOptions() && !graph.pixels().is_known())
      guess_levels(options, graph.pixels(), description);
    if (const std::int64_t batch = description.layers[0].graph->view().inputs[0].shape[0];
        batch > 0) {
      note(fmt::format(
          "this graph works only on batches of {}, so it trains slowly, and specconv.Model and an "
          "ONNX export will take no other; export it with a dynamic batch to mend that",
          batch));
    }
    FirstModel first = under_new_head(std::move(backbone), std::move(parent));
    first.head_outputs = head_outputs;
    return first;
  });
}

FirstModel trained_model(const TrainOptions& options) {
  const bool is_onnx = io::is_onnx(options.init);
  if (!is_onnx && !options.classic) {
    auto backbone = io::within(options.init, [&] { return state_dict_backbone(options); });
    if (backbone) return under_new_head(std::move(*backbone));
  }
  if (!options.model.empty() || (is_onnx && options.classic)) {
    throw UsageError(
        "--init excludes --model, unless it is a state dict: this file has its own network");
  }
  if (is_onnx) {
    const io::OnnxFile file = open_onnx(options.init);
    io::Model parent = within_graph(options.init, [&] { return io::read_onnx_notes(file.bytes); });
    if (options.levels == LevelOptions() &&
        within_graph(options.init, [&] { return io::read_own_layers(file, parent); }))
      return under_new_head(io::loosen(parent), parent);
    return graph_under_new_head(options, file.graph, io::is_own_onnx(file.bytes), parent);
  }
  if (options.levels != LevelOptions()) {
    throw UsageError("--mean and --deviation cannot change a checkpoint, which holds its own");
  }
  io::Model model = io::load_model(options.init);
  const io::Model parent = model;
  if (options.new_head && model.description.layers.back().has_graph())
    return graph_under_new_head(options, io::graph_of(model), true, parent);
  if (options.new_head) return under_new_head(io::loosen(model), parent);
  if (model.run) model.description.recipe = model.run->recipe;
  model.description.recipe.head_steps = 0;  // its head is trained already
  if (options.classic) model = io::as_classic(model);
  return {std::move(model), std::nullopt, parent};
}

}  // namespace

std::uint32_t FirstModel::fingerprint() const {
  const auto& [mean, deviation] = model.description.channel_levels;
  std::uint32_t sum = io::crc32_of(io::json_text({mean, deviation}));
  if (!backbone) return io::crc32_of(model.weights.bytes(), sum);
  for (const auto& [name, tensor] : backbone->contents.tensors) {
    if (!name.starts_with("optimizer.")) sum = io::crc32_of(tensor.bytes, sum);
  }
  return sum;
}

FirstModel first_model(const TrainOptions& options) {
  const std::string name = model_name(options);
  if (!options.init.empty()) return trained_model(options);
  FirstModel first;
  first.model.description = find_description(name.empty() ? "lenet5" : name);
  replace_levels(options.levels, first.model.description);
  return first;
}

void replace_levels(const LevelOptions& options, io::Description& description) {
  if (options == LevelOptions()) return;
  const auto fill = [](const char* option, const std::vector<double>& given,
                       std::array<double, 3>& all) {
    if (given.size() == 2 || given.size() > 3) {
      throw UsageError(
          fmt::format("{} needs one number, or three for red, green and blue", option));
    }
    for (std::size_t c = 0; !given.empty() && c < 3; ++c) all[c] = given[c % given.size()];
  };
  description.channel_levels = {};
  fill("--mean", options.mean, description.channel_levels.mean);
  fill("--deviation", options.deviation, description.channel_levels.deviation);
  description.standardize = false;
}

std::string model_name(const TrainOptions& options) {
  if (!options.classic) return options.model;
  if (!options.model.empty() && options.model != "lenet5") {
    throw UsageError("--recipe classic is for --model lenet5 alone");
  }
  return "lenet5-classic";
}

io::Description find_description(const std::string& name) {
  if (io::find_built_in(name) == nullptr && !std::filesystem::exists(name) &&
      name.find_first_of("./") == std::string::npos) {
    std::string names;
    for (const io::BuiltIn& model : io::built_in_models()) names += fmt::format("{}, ", model.name);
    throw UsageError(fmt::format("unknown model \"{}\"; choose {}or a JSON file", name, names));
  }
  return io::load_description(name);
}

}  // namespace specconv::cli
