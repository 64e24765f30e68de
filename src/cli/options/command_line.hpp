#pragma once

#include "cli/options/subcommands.hpp"

#include <map>

namespace dlock::cli {

struct CommandLine {
  const Subcommand* subcommand = nullptr;
  std::map<std::string_view, Strings> options; // by name; a flag has one value for each use
  Strings operands;
  std::span<char*> argv;

  // Throws a usage Error. Overwrites any password in `argv`, where others could read it.
  static CommandLine parse(std::span<char*> argv);
};

} // namespace dlock::cli
