#include "cli/options/hints.hpp"

namespace dlock::cli {

namespace {

struct Habit {
  std::string_view words; // between spaces
  std::string_view cure;
  Uses uses = table::k_locking;
};

// clang-format off
constexpr auto k_foreign_options = std::to_array<Habit>({
  {"--nonblock --nonblocking --nb --no-wait --nowait", "write --strategy fail-fast, or skip-fast to exit 0"},
  {"--timeout", "write --wait to limit the wait for the lock, or --max-runtime to limit the job"},
  {"--timeout", "write --connect-timeout", table::k_online},
  {"-s", "for flock's, write --type read; for timeout's, --stop-signal"},
  {"--shared --read", "write --type read"},
  {"-x -e --exclusive", "leave it out, since a lock is exclusive unless --type says otherwise"},
  {"--conflict-exit-code", "write --busy-exit-code"},
  {"-o --close", "leave it out, since a daemon does not keep the lock; for other children, give --leftovers release"},
  {"-F --no-fork", "leave it out, since dlock must stay to renew the lease"},
  {"--unlock", "write dlock release HANDLE, or dlock release --force NAME"},
  {"-k --kill-after", "write --grace, with --max-runtime"},
  {"--signal", "write --stop-signal"},
  {"--foreground", "leave it out, since the job always keeps its terminal"},
  {"--preserve-status", "leave it out: the status is the job's, or 124 after --max-runtime"},
  {"--ttl --expire --expires", "write --lease"},
  {"--key --lock", "write --name"},
  {"--cron", "write --schedule", table::k_jobs},
  {"--timezone", "write --tz", table::k_jobs},
  {"--ttl --duration --until", "write --for DURATION", use::freeze},
  {"-m --message --reason", "write --note", table::k_locking | use::freeze | use::release},
  {"-f", "write --force", use::release},
  {"--redis --host --port --server --store", "write --url, as in --url redis://HOST:PORT", table::k_online},
  {"-a -p --password", "write --password-file, or set DLOCK_PASSWORD", table::k_online},
});

constexpr auto k_foreign_subcommands = std::to_array<Habit>({
  {"ls ps locks", "list"},
  {"show info get who", "status"},
  {"log logs", "history"},
  {"lock", "acquire"},
  {"unlock", "release"},
  {"revoke kill rm delete", "release --force"},
  {"pause block", "freeze"},
  {"unfreeze resume unblock", "thaw"},
  {"exec", "run"},
  {"version", "--version"},
});
// clang-format on

std::string_view cure_for(std::span<const Habit> habits, std::string_view word, Uses uses) {
  const auto habit = std::ranges::find_if(habits, [&](const Habit& row) {
    return (row.uses & uses) != 0 && std::ranges::contains(split(row.words, ' '), word);
  });
  return habit != habits.end() ? habit->cure : "";
}

const Option* option_called(std::string_view word) {
  const auto options = all_options();
  const auto found = std::ranges::find_if(options, [word](const Option& option) {
    return word == cat("--", option.name) || word == cat("-", option.letter);
  });
  return found != options.end() ? &*found : nullptr;
}

Strings subcommands_with(Uses uses) {
  Strings names;
  for (const Subcommand& subcommand : all_subcommands()) {
    if ((subcommand.use & uses) != 0 && !subcommand.summary.empty()) {
      names.emplace_back(subcommand.name);
    }
  }
  return names;
}

bool is_subcommand(std::string_view word) {
  return std::ranges::contains(subcommands_with(~0U), word);
}

} // namespace

std::string see_help(const Subcommand& subcommand) {
  return subcommand.use == use::run || subcommand.summary.empty()
             ? "; see dlock --help"
             : cat("; see dlock ", subcommand.name, " --help");
}

Error unknown_option(std::string_view word, const Subcommand& subcommand) {
  // What follows '=' or the letter may be a secret.
  const std::string_view name = word.starts_with("--") ? cut(word, "=").before : word.substr(0, 2);
  if (const Option* const option = option_called(name)) {
    const bool is_operand = option->name == "name" && subcommand.most_operands == 1;
    return {Fault::usage,
            cat(name, " does not apply to ",
                subcommand.summary.empty() ? "locked" : subcommand.name,
                is_operand ? cat("; write dlock ", subcommand.name, " ", subcommand.operands)
                           : see_help(subcommand))};
  }
  Strings offered;
  for (const Option& option : all_options()) {
    if ((option.uses & subcommand.use) != 0) {
      offered.emplace_back(option.name);
    }
  }
  const std::string_view habit = cure_for(k_foreign_options, name, subcommand.use);
  const std::string cure = habit.empty() ? did_you_mean(name, offered, "--") : std::string(habit);
  return {Fault::usage,
          cat("unknown option ", quote(name), cure.empty() ? see_help(subcommand) : "; " + cure)};
}

// "-name" would be a lock called "ame".
void refuse_single_dash(std::string_view word) {
  const std::string_view name = cut(word, "=").before;
  if (name.size() > 2 && name[0] == '-' && name[1] != '-' &&
      option_called(cat("-", name)) != nullptr) {
    throw Error(Fault::usage, cat(name, " needs two dashes; write -", name));
  }
}

void refuse_option_as_value(const Option& option, std::string_view value, bool is_own_word) {
  if (!value.starts_with('-')) {
    return;
  }
  const std::string_view word =
      value.starts_with("--") ? cut(value, "=").before : value.substr(0, 2);
  const bool is_whole = value.starts_with("--") ||
                        value.find_first_not_of("0123456789.", 2) == std::string_view::npos;
  if (is_own_word && is_whole &&
      (option_called(word) != nullptr || !cure_for(k_foreign_options, word, ~0U).empty())) {
    throw Error(Fault::usage,
                cat("--", option.name, " needs its ", option.value, " before ", word,
                    option.name == "name"
                        ? "; -n is --name here, and flock's -n is --strategy fail-fast"
                        : ""));
  }
}

void refuse_subcommand_as_command(std::string_view program) {
  if (is_subcommand(program) || program == "help") {
    throw Error(Fault::usage, cat("a subcommand must be the first word; write dlock ", program,
                                  " [OPTION...], or give --name to run a program of that name"));
  }
  if (program.ends_with(".lock") || cut(program, "/lock/").after) {
    throw Error(Fault::usage, cat("dlock takes a name where flock takes a file; write --name ",
                                  shell_word(program.substr(program.rfind('/') + 1))));
  }
  const std::string_view habit = cure_for(k_foreign_subcommands, program, ~0U);
  const std::string guess = habit.empty() ? did_you_mean(program, subcommands_with(~0U), "dlock ")
                                          : cat("did you mean dlock ", habit, "?");
  if (!guess.empty()) {
    throw Error(Fault::usage, cat(quote(program), " is not a subcommand; ", guess,
                                  " To run it under a lock, give --name"));
  }
}

std::string other_meaning_of(const std::string& program) try {
  if (is_subcommand(program)) {
    return cat("; dlock's own ", program, " must be the first word");
  }
  parse_duration(program);
  return cat("; to limit the job's time, write --max-runtime ", program);
} catch (const Error&) {
  return "";
}

} // namespace dlock::cli
