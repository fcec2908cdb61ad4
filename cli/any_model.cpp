#include "any_model.hpp"

#include "io/datasets/data_formats.hpp"
#include "io/error.hpp"
#include "io/models/graph.hpp"
#include "run_setup.hpp"

namespace specconv::cli {
namespace {

// A state dict's shapes tell the channels and the classes, but not the size of the images.
io::Model from_state_dict(const io::Safetensors& contents, const ConvertOptions& options) {
  if (options.model.empty()) {
    throw UsageError(options.from + " holds only tensors; say which network they fit with --model");
  }
  io::Model model;
  model.description = find_description(options.model);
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
  model.class_names = io::numbered_classes(network.info().class_count);
  return model;
}

// The result must answer as the file does, and say all that is needed to ask it.
void check_faithful(const io::ImportedOnnx& imported, const ConvertOptions& options) {
  const bool is_as_asked =
      options.levels != LevelOptions() || imported.pixels.range != io::PixelWish::kBytes;
  if (!imported.difference.empty()) {
    throw io::DataError(
        "{}: {}, so it cannot become one of the command's classifiers unchanged; run the file as "
        "it "
        "is, or train from it with --init",
        options.from, imported.difference);
  }
  if (options.format == "onnx" && !(imported.has_usual_interface && is_as_asked)) {
    throw io::DataError(
        "{}: a copy would take pixels of 0 to 1, channels first, and give a row of logits, and "
        "this "
        "file does not; use it as it is",
        options.from);
  }
  if (options.levels == LevelOptions() && !imported.pixels.is_known()) {
    throw UsageError(
        options.from +
        " does not say how it wants its pixels; give the --mean and --deviation that it "
        "was trained with, which are 0 and 1 for pixels that run from 0 to 1");
  }
  if (imported.has_free_sizes && options.input.height == 0) {
    throw UsageError(options.from + " leaves the size of its images free; give --size");
  }
}

io::Model from_onnx(const ConvertOptions& options) {
  if (!options.model.empty()) throw UsageError("--model is only for a state dict");
  io::ImportedOnnx imported = open_onnx(options.from, options.input, options.levels);
  check_faithful(imported, options);
  io::LooseModel& loose = imported.model;
  loose.description.input = input_shape(options.input, loose.description, {});
  io::Model model = onnx_notes(options.from);
  loose.description.levels = model.description.levels;
  model.description = loose.description;
  io::within(options.from, [&] {
    const io::Network network(loose.description, {});
    model.weights = io::weights_from_tensors(loose.contents, network);
    if (std::ssize(model.class_names) != network.info().class_count)
      model.class_names = io::numbered_classes(network.info().class_count);
  });
  return model;
}

io::Model read_any(const ConvertOptions& options) {
  const io::MappedFile file(options.from);
  if (io::looks_like_safetensors(file.bytes())) {
    const io::Safetensors contents =
        io::advising("use another copy of it", [&] { return io::parse_safetensors(file.bytes()); });
    if (!io::is_checkpoint(contents)) return from_state_dict(contents, options);
  }
  if (!options.model.empty() || options.input != InputOptions() ||
      options.levels != LevelOptions()) {
    throw UsageError(
        "--model, --size, --channels, --mean and --deviation are only for a state dict or an ONNX "
        "file");
  }
  return io::parse_model(file.bytes());
}

}  // namespace

io::Model read_model(const ConvertOptions& options) {
  io::Model model = io::is_onnx(options.from)
                        ? from_onnx(options)
                        : io::within(options.from, [&] { return read_any(options); });
  if (!options.class_list.empty()) {
    const std::size_t classes = model.class_names.size();
    model.class_names = io::read_class_names(options.class_list);
    if (model.class_names.size() != classes) {
      throw io::DataError(
          "{} has {} names but the network has {} classes; list one a line, with no title",
          options.class_list, model.class_names.size(), classes);
    }
  }
  return model;
}

}  // namespace specconv::cli
