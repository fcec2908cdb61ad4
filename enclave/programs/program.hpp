// What the two programs share: how they end.
#pragma once

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cctype>
#include <cstdio>

#include "io/error.hpp"

namespace specconv::enclave {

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
    // It may quote a graph's names, which must not steer the terminal.
    std::string message = error.what();
    std::ranges::replace_if(
        message, [](unsigned char c) { return std::iscntrl(c) != 0; }, '?');
    std::fprintf(stderr, "%s: %s\n", app.get_name().c_str(), message.c_str());
    return 1;
  }
}

}  // namespace specconv::enclave
