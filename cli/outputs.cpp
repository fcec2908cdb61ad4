#include "outputs.hpp"

#include "commands.hpp"
#include "io/error.hpp"
#include "io/file.hpp"
#include "io/models/description.hpp"
#include "io/text.hpp"

namespace specconv::cli {

namespace fs = std::filesystem;

std::string description_file(const std::string& model) {
  return io::find_built_in(model) == nullptr ? model : "";
}

bool is_same_file(const std::string& first, const std::string& second) {
  if (first.empty() || second.empty()) return false;
  std::error_code absent;
  if (fs::equivalent(first, second, absent)) return true;
  const fs::path place = fs::weakly_canonical(fs::absolute(first), absent);
  return !absent && place == fs::weakly_canonical(fs::absolute(second), absent);
}

void check_suffix(const std::string& path, std::string_view suffix) {
  const std::string given = io::lower_case(io::Path(path).extension());
  const bool names_a_format = io::is_one_of(
      given,
      {".c",    ".ckpt", ".csv",    ".dat",    ".gguf", ".gz",      ".h5",  ".hdf5", ".html",
       ".jpeg", ".jpg",  ".json",   ".keras",  ".md",   ".mlmodel", ".npy", ".npz",  ".onnx",
       ".ort",  ".pb",   ".pdf",    ".pickle", ".pkl",  ".png",     ".pt",  ".pth",  ".safetensors",
       ".svg",  ".tar",  ".tflite", ".xlsx",   ".xml",  ".zip"});
  if (!names_a_format || given == suffix) return;
  throw UsageError(fmt::format(
      "{} would not be a {} file; end its name in {}{}", path, given, suffix,
      suffix == ".safetensors" ? ". `specconv convert` then makes .onnx, .c or .dat of it" : ""));
}

void check_output(const Output& output, const std::vector<std::string>& inputs, bool force) {
  const std::string& path = output.path;
  check_suffix(path, output.suffix);
  if (force || !fs::exists(path)) return;
  for (const std::string& input : inputs) {
    if (!is_same_file(path, input)) continue;
    throw UsageError(
        fmt::format("writing {} would replace the input {}; choose another name, or give --force",
                    path, input));
  }
  // An empty file, such as mktemp makes, may be replaced.
  if (fs::is_empty(path)) return;
  if (output.is_expendable != nullptr &&
      io::within(path, [&] { return output.is_expendable(io::MappedFile(path).bytes()); })) {
    return;
  }
  throw io::DataError("{} exists, and would be lost; {}choose another name, or give --force", path,
                      output.other_cure);
}

}  // namespace specconv::cli
