#pragma once

#include "cli/options/subcommands.hpp"

namespace dlock::cli {

std::string help_text(const Subcommand& subcommand);
std::string version_text();

} // namespace dlock::cli
