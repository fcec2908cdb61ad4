#include "first_model.hpp"

#include <algorithm>

#include "console.hpp"
#include "io/json.hpp"
#include "io/models/graph.hpp"
#include "io/models/import/layers.hpp"

namespace specconv::cli {
namespace {

io::ChannelLevels given_levels(const LevelOptions& options) {
  io::ChannelLevels levels;
  const auto fill = [](const char* option, const std::vector<double>& given,
                       std::array<double, 3>& all) {
    if (given.size() == 2 || given.size() > 3) {
      throw UsageError(
          fmt::format("{} needs one number, or three for red, green and blue", option));
    }
    for (std::size_t c = 0; !given.empty() && c < 3; ++c) all[c] = given[c % given.size()];
  };
  fill("--mean", options.mean, levels.mean);
  fill("--deviation", options.deviation, levels.deviation);
  return levels;
}

io::LooseModel onnx_backbone(const TrainOptions& options) {
  io::LooseModel backbone = open_onnx(options.init, options.input, options.levels);
  io::Description& description = backbone.description;
  const bool is_settled = options.levels != LevelOptions() || description.input.channels == 1 ||
                          description.channel_levels != io::ChannelLevels() ||
                          io::is_own_onnx(io::MappedFile(options.init).bytes());
  if (!is_settled) {
    description.channel_levels = io::load_description("resnet18").channel_levels;
    note(
        "taking ImageNet's mean and deviation; if the network had others, give --mean and "
        "--deviation");
  }
  return backbone;
}

std::optional<io::LooseModel> state_dict_backbone(const TrainOptions& options) {
  const auto file = std::make_shared<io::MappedFile>(options.init);
  if (!io::looks_like_safetensors(file->bytes())) return std::nullopt;
  io::Safetensors state =
      io::advising("use another copy of it", [&] { return io::parse_safetensors(file->bytes()); });
  if (io::is_checkpoint(state)) return std::nullopt;
  std::optional<io::Description> description =
      options.model.empty() ? io::find_built_in_for(state) : find_description(options.model);
  if (!description) {
    throw io::DataError(
        "its tensors are not those of resnet18, resnet50 or another built-in network; describe "
        "its own with --model, or export it to ONNX");
  }
  replace_levels(options.levels, *description);
  return io::LooseModel{*description, std::move(state), file};
}

FirstModel under_new_head(io::LooseModel backbone, io::Model parent = {}) {
  FirstModel first{{backbone.description, {}, {}, {}}, std::move(backbone), std::move(parent)};
  io::open_head(first.model.description);
  first.model.description.recipe = io::fine_tuning_recipe(first.model.description);
  return first;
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
    io::LooseModel backbone = onnx_backbone(options);
    io::Model parent = onnx_notes(options.init);
    backbone.description.levels = parent.description.levels;
    return under_new_head(std::move(backbone), std::move(parent));
  }
  if (options.levels != LevelOptions()) {
    throw UsageError("--mean and --deviation cannot change a checkpoint, which holds its own");
  }
  io::Model model = io::load_model(options.init);
  const io::Model parent = model;
  if (options.new_head) return under_new_head(io::loosen(model), parent);
  if (model.run) model.description.recipe = model.run->recipe;
  model.description.recipe.head_steps = 0;  // its head is trained already
  if (options.classic) model = io::parse_classic(io::classic_bytes(model));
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
  description.channel_levels = given_levels(options);
  description.standardize = false;
}

io::LooseModel open_onnx(const std::string& path, const InputOptions& input,
                         const LevelOptions& levels) {
  const io::ChannelLevels given = given_levels(levels);
  const io::ImageShape free_sizes = {input.channels > 0 ? input.channels : 3,
                                     input.height > 0 ? input.height : 224,
                                     input.width > 0 ? input.width : 224};
  try {
    io::LooseModel model = io::import_onnx(path, free_sizes);
    model.description.channel_levels = given.followed_by(model.description.channel_levels);
    return model;
  } catch (const io::DataError& error) {
    throw io::DataError("{}", printable(error.what()));
  }
}

io::Model onnx_notes(const std::string& path) {
  return io::within(path, [&] {
    const io::MappedFile file(path);
    io::Model notes;
    notes.class_names = io::onnx_class_names(file.bytes());
    io::read_onnx_notes(file.bytes(), notes);
    return notes;
  });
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
