#pragma once

#include "base/text.hpp"

#include <span>

namespace dlock::cli {

// A set of subcommands.
using Uses = unsigned;
namespace use {
constexpr Uses run = 1U << 0U;
constexpr Uses status = 1U << 1U;
constexpr Uses list = 1U << 2U;
constexpr Uses history = 1U << 3U;
constexpr Uses stats = 1U << 4U;
constexpr Uses acquire = 1U << 5U;
constexpr Uses release = 1U << 6U;
constexpr Uses doctor = 1U << 7U;
constexpr Uses function = 1U << 8U;
constexpr Uses offline = 1U << 9U;
} // namespace use

// The one definition from which parsing, --help, the configuration file and completions follow.
struct Option {
  std::string_view name;
  char letter;
  std::string_view value; // its name in --help; empty for a flag
  std::string_view group;
  Uses uses;
  std::string_view help;
  bool in_configuration = false;
  std::string_view variable{};
  Strings (*choices)() = nullptr;

  bool takes_path() const { return value == "FILE"; }
};

std::span<const Option> all_options();
const Option& option_named(std::string_view name);

} // namespace dlock::cli
