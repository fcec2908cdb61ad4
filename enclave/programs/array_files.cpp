#include "programs/array_files.hpp"

#include <fmt/format.h>

#include <deque>

#include "commands.hpp"
#include "console.hpp"
#include "io/json.hpp"
#include "outputs.hpp"
#include "programs/files.hpp"

namespace specconv::enclave {
namespace {

[[noreturn]] void refuse(const Names& names, std::string_view kind) {
  throw cli::UsageError(fmt::format(
      "the model's {}s are \"{}\"; give one .npy file for each, in that order or as NAME=FILE",
      kind, fmt::join(names, "\", \"")));
}

// A file for each name, or nothing where NAME=FILE left one out.
Names files_for(const Names& names, const std::vector<std::string>& words, std::string_view kind) {
  Names files(names.size());
  std::size_t named = 0;
  for (const std::string& word : words) {
    const auto name = std::ranges::find_if(
        names, [&](const std::string& each) { return word.starts_with(each + "="); });
    if (name == names.end()) {
      // A misspelt NAME=FILE must not become a file's name. ./a=b.npy is a file.
      if (word.find('=') < word.find('/')) refuse(names, kind);
      continue;
    }
    std::string& file = files[name - names.begin()];
    if (!file.empty() || word.size() == name->size() + 1) refuse(names, kind);
    file = word.substr(name->size() + 1);
    ++named;
  }
  if (named == 0 && words.size() == names.size()) return words;
  if (named == 0 || named < words.size()) refuse(names, kind);
  return files;
}

}  // namespace

std::vector<Array> read_inputs(const Names& inputs, const std::vector<std::string>& words) {
  std::vector<Array> arrays;
  for (const std::string& path : files_for(inputs, words, "input")) {
    if (path.empty()) refuse(inputs, "input");
    arrays.push_back(io::within(path, [&] { return parse_npy(io::MappedFile(path).bytes()); }));
  }
  return arrays;
}

void write_outputs(const Outputs& outputs, const std::vector<std::string>& words) {
  const Names paths = files_for(outputs.names, words, "output");
  std::deque<std::optional<NewFile>> files(paths.size());
  for (std::size_t i = 0; i < paths.size(); ++i) {
    if (paths[i].empty()) continue;
    cli::check_suffix(paths[i], ".npy");
    for (const std::string& earlier : std::span(paths).first(i)) {
      if (!cli::is_same_file(earlier, paths[i])) continue;
      throw cli::UsageError(paths[i] + " is given for two outputs; give each a file of its own");
    }
    files[i].emplace(paths[i]);
  }
  for (std::size_t i = 0; i < paths.size(); ++i) {
    if (!files[i]) continue;
    const StoredShape& shape = outputs.arrays[i].shape;
    files[i]->write(npy_bytes(outputs.arrays[i]));
    cli::print_json(
        {{"output", outputs.names[i]},
         {"file", paths[i]},
         {"shape", std::vector(shape.sizes.begin(), shape.sizes.begin() + shape.rank)}});
  }
}

}  // namespace specconv::enclave
