// `specconv convert`: between checkpoints, ONNX files and model.dat, from state dicts, and to C.
#include "any_model.hpp"
#include "console.hpp"
#include "graphs.hpp"
#include "io/json.hpp"
#include "io/output_file.hpp"
#include "outputs.hpp"

namespace specconv::cli {
namespace {

std::string output_format(const ConvertOptions& options) {
  const std::string suffix = io::lower_case(io::Path(options.to).extension());
  const bool is_known =
      suffix == ".safetensors" || suffix == ".onnx" || suffix == ".dat" || suffix == ".c";
  if (!is_known && options.format.empty()) {
    throw UsageError("end the output's name in .safetensors, .onnx, .dat or .c, or give --to");
  }
  if (is_known && !options.format.empty() && suffix != "." + options.format) {
    throw UsageError("--to is " + options.format + " but the output's name ends in " + suffix);
  }
  return is_known ? suffix.substr(1) : options.format;
}

bool already_holds(const std::string& path, std::string_view contents) {
  std::error_code absent;
  return std::filesystem::file_size(path, absent) == contents.size() &&
         io::within(path, [&] { return io::MappedFile(path).bytes() == contents; });
}

}  // namespace

int convert(const ConvertOptions& options, const CommonOptions& common) {
  const std::string format = output_format(options);
  const std::string name = options.name.value_or("model");
  if (options.name && format != "c") throw UsageError("--name is only for --to c");
  if (common.algorithm && format != "c") throw UsageError("--algorithm is only for --to c");
  if (!io::is_c_name(name)) {
    throw UsageError("--name must be a letter, then letters, digits or underscores");
  }
  ConvertOptions settled = options;
  settled.format = format;
  AnyModel any = read_any_model(settled);
  io::Model* const model = std::get_if<io::Model>(&any);
  if (model != nullptr && options.forget_data) model->record = {};
  const auto bytes_of = [&](const auto& network) {
    if (format == "c")
      return io::c_source(network, name, common.algorithm.value_or(SC_ALGORITHM_DIRECT));
    if (format == "onnx") return io::onnx_bytes(network);
    if (format == "safetensors") return io::checkpoint_bytes(network);
    return io::classic_bytes(model != nullptr ? *model : io::Model());
  };
  const std::string contents =
      within_graph(options.from, [&] { return std::visit(bytes_of, any); });
  const io::OutputFile out(options.to);
  check_output(
      {options.to, "." + format, format == "c" || format == "onnx" ? io::has_intact_seal : nullptr},
      {options.from, description_file(options.model), options.class_list},
      common.force || already_holds(options.to, contents));
  out.write(contents);
  const std::string title =
      model != nullptr ? model->description.name : io::Path(options.from).stem().string();
  if (common.json) {
    print_json({{"file", options.to}, {"model", title}});
  } else if (model != nullptr) {
    const io::ImageShape input = model->description.input;
    fmt::print("wrote {}: {}, for {}x{} images in {} classes\n", printable(options.to),
               printable(title), input.width, input.height, model->class_names.size());
  } else {
    fmt::print("wrote {}: {}, as a graph with its own inputs and outputs\n", printable(options.to),
               printable(title));
  }
  return 0;
}

}  // namespace specconv::cli
