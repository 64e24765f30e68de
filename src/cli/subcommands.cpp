#include "cli/subcommands.hpp"

#include <array>

namespace dlock::cli {

namespace {

// clang-format off
constexpr auto k_subcommands = std::to_array<Subcommand>({
  {"run", use::run, "[--] COMMAND [ARG...]", 0, SIZE_MAX, "Run a command under a lock", execute_run},
});
// clang-format on

} // namespace

std::span<const Subcommand> all_subcommands() {
  return k_subcommands;
}

} // namespace dlock::cli
