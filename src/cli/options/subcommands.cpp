#include "cli/options/subcommands.hpp"

#include <array>

namespace dlock::cli {

namespace {

// clang-format off
constexpr auto k_subcommands = std::to_array<Subcommand>({
  {"run", use::run, "[--] COMMAND [ARG...]", 0, SIZE_MAX, "Run a command under a lock", execute_run},
  {"status", use::status, "NAME", 1, 1, "Show a lock's holders and waiters; with -q, exit 1 if it is free", execute_status},
  {"list", use::list, "[GLOB]", 0, 1, "List the locks that are held or frozen", execute_list},
  {"check", use::check, "[GLOB]", 0, 1, "Report scheduled runs that are missing, failed or hung", execute_check},
  {"history", use::history, "[GLOB]", 0, 1, "Show the last runs", execute_history},
  {"stats", use::stats, "[GLOB]", 0, 1, "Show counters, also for Prometheus", execute_stats},
  {"acquire", use::acquire, "", 0, 0, "Hold a lock for the calling shell, and print a handle", execute_acquire},
  {"release", use::release, "HANDLE | --force NAME", 1, 1, "Release a handle, or revoke a lock by name", execute_release},
  {"freeze", use::freeze, "NAME", 1, 1, "Let the holder finish, and nobody new in", execute_freeze},
  {"thaw", use::thaw, "NAME", 1, 1, "End a freeze, and wake the waiters", execute_thaw},
  {"doctor", use::doctor, "", 0, 0, "Check the store and the settings", execute_doctor},
  {"shell-init", use::offline, "bash|zsh|sh", 1, 1, "Print the function 'locked', which locks shell functions", execute_shell_init},
  {"completion", use::offline, "bash|zsh|fish", 1, 1, "Print a completion script", execute_completion},
  {"begin-function", use::function, "FUNCTION [ARG...]", 0, SIZE_MAX, "", execute_begin_function},
});
// clang-format on

} // namespace

std::span<const Subcommand> all_subcommands() {
  return k_subcommands;
}

} // namespace dlock::cli
