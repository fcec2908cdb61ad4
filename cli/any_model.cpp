#include "any_model.hpp"

#include "graphs.hpp"
#include "image_graph.hpp"
#include "io/datasets/data_formats.hpp"
#include "run_setup.hpp"

namespace specconv::cli {
namespace {

constexpr const char* kNoClassifier = "is no classifier that gives just logits or a softmax";

// A state dict's shapes tell the channels and the classes, but not the size of the images.
io::Model from_state_dict(const io::Safetensors& contents, const ConvertOptions& options) {
  if (options.model.empty()) {
    throw UsageError(options.from + " holds only tensors; say which network they fit with --model");
  }
  io::Model model;
  if (!io::find_built_in(options.model) && std::filesystem::is_regular_file(options.model) &&
      io::looks_like_safetensors(io::MappedFile(options.model).bytes())) {
    const io::Model checkpoint = io::load_model(options.model);
    model.description = checkpoint.description;
    model.class_names = checkpoint.class_names;
  } else {
    model.description = find_description(options.model);
  }
  replace_levels(options.levels, model.description);
  io::LooseModel tidied{model.description, contents, nullptr};
  io::tidy_state_dict(tidied);
  const io::Safetensors& state = tidied.contents;
  const auto size_of = [&](const io::Layer& layer, std::size_t axis, std::int64_t otherwise) {
    const auto found = state.tensors.find(layer.name + ".weight");
    const bool known = found != state.tensors.end() && axis < found->second.shape.size();
    return known ? found->second.shape[axis] : otherwise;
  };
  io::ImageShape shape = plain_shape(model.description);
  const io::Layer& first = model.description.layers[0];
  const bool has_windows = size_of(first, 2, 0) > 0;  // a matrix's columns are not channels
  if (has_windows && size_of(first, 1, 1) == 3) shape.channels = 3;
  std::int64_t classes = 1;
  for (const io::Layer& layer : model.description.layers) {
    if (layer.has_kernels() && layer.settings.outputs == 0) classes = size_of(layer, 0, classes);
  }
  model.description.resolve(input_shape(options.input, model.description, shape), classes);
  const io::Network network(model.description, {});
  model.weights = io::advising("check the tensors against --model, --size and --channels",
                               [&] { return io::weights_from_tensors(state, network); });
  if (std::ssize(model.class_names) != network.info().class_count)
    model.class_names = io::numbered_classes(network.info().class_count);
  return model;
}

// Refuses to guess a classifier's pixels or size, or to write an ONNX copy with another interface.
void check_faithful(const ImageGraph& graph, const ConvertOptions& options) {
  const bool has_levels = options.levels != LevelOptions();
  const bool changes_pixels = !has_levels && (graph.pixels().levels() != io::ChannelLevels() ||
                                              graph.pixels().is_blue_first);
  if (options.format == "onnx" && (changes_pixels || !graph.has_usual_interface())) {
    throw io::DataError(
        "a copy would take float32 pixels of 0 to 1, channels first, and give a row of logits, and "
        "this file does not; use it as it is, or give --arrays");
  }
  if (!has_levels && !graph.pixels().is_known()) {
    throw UsageError(
        options.from +
        " does not say how it wants its pixels; give the --mean and --deviation that it "
        "was trained with, which are 0 and 1 for pixels that run from 0 to 1, or give --arrays");
  }
  if (graph.has_free_sizes() && options.input.height == 0) {
    throw UsageError(options.from +
                     " leaves the size of its images free; give --size, or --arrays");
  }
}

std::optional<io::Model> as_classifier(const io::OnnxFile& file, const ConvertOptions& options) {
  io::Model model = io::read_onnx_notes(file.bytes);
  if (options.levels == LevelOptions() && options.input == io::ImageShape() &&
      io::read_own_layers(file, model))
    return model;
  if (!takes_images(file.graph.view())) return std::nullopt;
  std::optional<ImageGraph> graph;
  try {
    graph.emplace(file.graph, options.input, io::is_own_onnx(file.bytes));
  } catch (const std::runtime_error&) {
    // Without --size, a network that fails at a classifier's sizes is some other kind.
    if (options.input != io::ImageShape()) throw;
  }
  if (!graph || !graph->is_classifier()) return std::nullopt;
  check_faithful(*graph, options);
  graph->end_in_logits();
  io::LooseModel loose = graph->as_layer(options.levels);
  loose.description.name = io::Path(options.from).stem();
  loose.description.levels = model.description.levels;
  model.description = loose.description;
  io::advising("give --arrays, and no other option", [&] {
    const io::Network network(model.description, {});
    model.weights = io::weights_from_tensors(loose.contents, network);
    if (std::ssize(model.class_names) != network.info().class_count)
      model.class_names = io::numbered_classes(network.info().class_count);
  });
  return model;
}

AnyModel from_onnx(const ConvertOptions& options) {
  if (!options.model.empty()) throw UsageError("--model is only for a state dict");
  io::OnnxFile file = open_onnx(options.from);
  const bool has_options = options.levels != LevelOptions() || options.input != io::ImageShape() ||
                           !options.class_list.empty();
  // A graph that was kept whole once stays so, unless the options ask for a classifier.
  if (!options.arrays && (has_options || !io::is_whole_copy(file.bytes))) {
    auto classifier = within_graph(options.from, [&] { return as_classifier(file, options); });
    if (classifier) return std::move(*classifier);
  }
  if (has_options) {
    throw UsageError(fmt::format(
        "{} {}; leave out --mean, --deviation, --size, --channels and --classes", options.from,
        options.arrays ? "is kept as it is under --arrays" : kNoClassifier));
  }
  return file;
}

io::Model from_tensors(const ConvertOptions& options) {
  const io::MappedFile file(options.from);
  if (io::looks_like_safetensors(file.bytes())) {
    const io::Safetensors contents = io::parse_safetensors(file.bytes());
    if (!io::is_checkpoint(contents)) return from_state_dict(contents, options);
  }
  if (!options.model.empty() || options.input != io::ImageShape() ||
      options.levels != LevelOptions()) {
    throw UsageError(
        "--model, --size, --channels, --mean and --deviation are only for a state dict or an ONNX "
        "file");
  }
  return io::parse_model(file.bytes());
}

}  // namespace

AnyModel read_any_model(const ConvertOptions& options) {
  const bool is_onnx = io::is_onnx(options.from);
  if (options.arrays && !is_onnx) throw UsageError("--arrays is only for an ONNX file");
  AnyModel any = is_onnx ? from_onnx(options)
                         : io::within(options.from, [&] { return from_tensors(options); });
  if (!options.class_list.empty()) {
    std::vector<std::string>& names = std::get<io::Model>(any).class_names;
    const std::size_t classes =
        std::exchange(names, io::read_class_names(options.class_list)).size();
    if (names.size() != classes) {
      throw io::DataError(
          "{} has {} names but the network has {} classes; list one a line, with no title",
          options.class_list, names.size(), classes);
    }
  }
  return any;
}

}  // namespace specconv::cli
