// Checks that keep an output from replacing a file that the user needs.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace specconv::cli {

struct Output {
  std::string path;
  std::string_view suffix;  // of its format
  // Whether an existing file with these contents may be replaced without --force. Null means never.
  bool (*is_expendable)(std::string_view file) = nullptr;
  std::string_view other_cure = {};
};

// The file that --model names, or nothing for a built-in model.
std::string description_file(const std::string& model);

// Through any link, and whether or not the file exists yet.
bool is_same_file(const std::string& first, const std::string& second);

// Refuses a name that ends as another format's do.
void check_suffix(const std::string& path, std::string_view suffix);

// Refuses a misleading name and, without `force`, an output that would replace an input or any file
// that is not expendable. Claim the path first, so that the answer stays true.
void check_output(const Output& output, const std::vector<std::string>& inputs, bool force);

}  // namespace specconv::cli
