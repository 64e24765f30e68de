#pragma once

#include "cli/exit_status.hpp"
#include "cli/options/options.hpp"

namespace dlock::cli {

class Settings;

struct Subcommand {
  std::string_view name;
  Uses use;
  std::string_view operands; // as --help shows them
  size_t least_operands;
  size_t most_operands;
  std::string_view summary; // empty: for dlock's own shell functions, and not listed
  Exit (*execute)(const Settings&);

  // Whether everything from the first operand on belongs to a command.
  bool takes_command() const { return most_operands == SIZE_MAX; }
};

// The first is `run`, which needs no naming.
std::span<const Subcommand> all_subcommands();

Exit execute_run(const Settings& settings);
Exit execute_status(const Settings& settings);
Exit execute_list(const Settings& settings);
Exit execute_check(const Settings& settings);
Exit execute_history(const Settings& settings);
Exit execute_stats(const Settings& settings);
Exit execute_acquire(const Settings& settings);
Exit execute_begin_function(const Settings& settings);
Exit execute_release(const Settings& settings);
Exit execute_freeze(const Settings& settings);
Exit execute_thaw(const Settings& settings);
Exit execute_doctor(const Settings& settings);
Exit execute_shell_init(const Settings& settings);
Exit execute_completion(const Settings& settings);

} // namespace dlock::cli
