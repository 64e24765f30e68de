#include "cli/options/help.hpp"

#include "backend/registry.hpp"
#include "cli/output/print.hpp"

namespace dlock::cli {

namespace {

constexpr std::string_view k_run_usage =
    R"(Usage: dlock [run] --name TEMPLATE [OPTION...] [--] COMMAND [ARG...]
       dlock [run] --name TEMPLATE [OPTION...] -c 'SHELL TEXT' [ARG...]
       dlock SUBCOMMAND [--help] ...

Takes a distributed lock, runs the command while renewing the lease, releases
the lock, and exits with the command's status.
)";

constexpr std::string_view k_function_usage =
    R"(Usage: locked --name TEMPLATE [OPTION...] [--] FUNCTION [ARG...]

Runs a shell function under a distributed lock, in a subshell.
)";

constexpr std::array<OptionName, 6> k_most_used{"name",    "strategy", "wait",
                                                "command", "schedule", "url"};

constexpr std::string_view k_examples = R"(
Examples:
  dlock --name "job:<1>" --strategy fail-fast -- ./cron.sh
  dlock -n backup --schedule '0 3 * * *' -- ./backup.sh
  dlock -n "deploy:<env:STAGE>" --supersede waiting -c 'make && make deploy'
  dlock -n gpu --permits 4 -w 1h -c './train.sh --gpu "$DLOCK_SLOT"'
)";

constexpr std::string_view k_run_closing = R"(
Names:
  <0> <1> <@>      the command, an argument, all arguments
  <--id> <1.a.b>   an option's value, a path into JSON
  <env:VAR> <host> <user> <cwd> <date> <date:%Y%m%d%H>
  <env:VAR:-main>  a default;  <0|basename> <@|hash> <1|lower>  filters

Durations: 500ms, 1.5s, 2m, 1h30m, 7d; a bare number is seconds.

Exit status: the command's, or 0 skipped, 64 usage, 69 store unavailable,
  75 busy, 76 lock lost, 77 access refused, 124 --max-runtime, 125 dlock failed,
  126 cannot run, 127 not found.

Manual: man dlock
)";

constexpr size_t k_column = 29;

std::string entry(const std::string& term, const std::string& text, size_t column) {
  constexpr size_t k_width = 80;
  const std::string head = "  " + term;
  const std::string gap = head.size() + 2 <= column ? std::string(column - head.size(), ' ')
                                                    : "\n" + std::string(column, ' ');
  return cat(head, gap, wrap(text, column, k_width), "\n");
}

std::string describe(const Option& option) {
  return entry(cat(option.letter != 0 ? cat("-", option.letter, ", ") : "    ", "--", option.name,
                   option.value.empty() ? "" : " ", option.value),
               cat(option.help,
                   option.choices != nullptr && option.name != "strategy"
                       ? ": " + join(option.choices(), ", ")
                       : "",
                   option.variable.empty() ? "" : cat(" [", option.variable, "]")),
               k_column);
}

std::string most_used(Uses uses) {
  std::string text = "\nMost used:\n";
  for (const OptionName name : k_most_used) {
    for (const Option& option : all_options()) {
      text += option.name == name && (option.uses & uses) != 0 ? describe(option) : "";
    }
  }
  text += "\nStrategies:\n";
  for (const Strategy& strategy : k_strategies) {
    if (uses != use::acquire || strategy.still_busy == StillBusy::fail) {
      text += entry(std::string(strategy.name), std::string(strategy.summary), k_column);
    }
  }
  return text;
}

std::string subcommand_list() {
  constexpr size_t k_summary_column = 14;
  std::string text = "\nSubcommands:\n";
  for (const Subcommand& row : all_subcommands()) {
    text += row.summary.empty()
                ? ""
                : entry(std::string(row.name), std::string(row.summary), k_summary_column);
  }
  return text;
}

} // namespace

std::string help_text(const Subcommand& subcommand) {
  const bool is_run = subcommand.use == use::run;
  const bool locks = (subcommand.use & table::k_locking) != 0;
  std::string text =
      subcommand.takes_command()
          ? std::string(is_run ? k_run_usage : k_function_usage)
          : cat(trim(cat("Usage: dlock ", subcommand.name, " [OPTION...] ", subcommand.operands)),
                "\n\n", subcommand.summary, ".\n");
  text += locks ? most_used(subcommand.use) : "";
  text += is_run ? cat(k_examples, subcommand_list()) : "";
  std::string_view group;
  for (const Option& option : all_options()) {
    if ((option.uses & subcommand.use) != 0 &&
        !(locks && std::ranges::contains(k_most_used, option.name))) {
      text += option.group == group ? "" : cat("\n", option.group, ":\n");
      text += describe(option);
      group = option.group;
    }
  }
  return subcommand.takes_command() ? cat(text, k_run_closing) : text;
}

std::string version_text() {
  Strings names;
  for (const Store& store : stores()) {
    if (store.open != nullptr) {
      names.emplace_back(store.name);
    }
  }
  const std::string_view commit = DLOCK_COMMIT;       // NOLINT(*-redundant-string-init)
  const std::string_view libraries = DLOCK_LIBRARIES; // NOLINT(*-redundant-string-init)
  return cat(
      "dlock ", DLOCK_VERSION, commit.empty() ? "" : cat(" (commit ", commit, ")"),
      "\nstores: ", join(names, ", "), "\n",
      libraries.empty() ? "" : cat("compiled in:\n  ", replace_all(libraries, ",", "\n  "), "\n"));
}

} // namespace dlock::cli
