#pragma once

#include "cli/subcommands.hpp"

namespace dlock::cli {

std::string help_text(const Subcommand& subcommand);
std::string version_text();

} // namespace dlock::cli
