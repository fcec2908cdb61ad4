// Writing a file so that no crash, and no other run, can spoil it.
#pragma once

#include <optional>

#include "io/descriptor.hpp"
#include "io/file.hpp"

namespace specconv::io {

// The sole right to write a file, for as long as this lives. It is a lock on a hidden file beside
// that one, so it ends with the process, however that ends.
class OutputFile {
 public:
  // Throws if the path cannot be written, or another run has it. Clears what killed runs left.
  explicit OutputFile(const Path& path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  // Whatever happens, the file holds either its old contents or all of the new.
  void write(std::string_view contents) const;

 private:
  Path hidden(std::string_view ending) const;
  void lock();
  void remove_partial_files() const;

  std::string failure_;  // how an error's message starts
  Path target_;
  std::optional<Descriptor> lock_;
};

// A file that `convert` exports ends in a checksum of all before it, then a line break. That tells
// one that can be made again from one that somebody has edited.
inline constexpr std::string_view kBlankSeal = "00000000\n";
std::string sealed(std::string file_with_blank_seal);
bool has_intact_seal(std::string_view file);

}  // namespace specconv::io
