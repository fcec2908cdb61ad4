// The files that the two programs read and write.
#pragma once

#include <memory>

#include "io/error.hpp"
#include "io/output_file.hpp"

namespace specconv::enclave {

inline std::unique_ptr<io::MappedFile> map_file(const std::string& path) {
  return io::within(path, [&] { return std::make_unique<io::MappedFile>(path); });
}

// Nothing is ever replaced, since a lost key or sealed file cannot be made again.
struct NewFile : io::OutputFile {
  explicit NewFile(const std::string& path) : OutputFile(path) {
    if (std::filesystem::exists(path)) {
      throw io::DataError("{} exists; remove it or choose another name", path);
    }
  }
};

}  // namespace specconv::enclave
