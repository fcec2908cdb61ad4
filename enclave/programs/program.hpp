// What the two programs share: files, and the exit status.
#pragma once

#include <CLI/CLI.hpp>
#include <cstdio>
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

// Runs the callback of the chosen subcommand. Returns 0, 1 for bad data, or 2 for a bad call.
inline int run_program(CLI::App& app, int argc, char** argv) {
  try {
    app.require_subcommand(1);
    app.parse(argc, argv);
    if (std::fflush(stdout) != 0) throw io::DataError("cannot write standard output");
    return 0;
  } catch (const CLI::RuntimeError& stopped) {
    return stopped.get_exit_code();
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s: %s\n", app.get_name().c_str(), error.what());
    return 1;
  }
}

}  // namespace specconv::enclave
