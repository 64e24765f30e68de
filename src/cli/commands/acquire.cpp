#include "cli/commands/release.hpp"
#include "cli/handle.hpp"
#include "cli/output/json.hpp"
#include "cli/output/print.hpp"
#include "cli/planning.hpp"
#include "supervise/block_guardian.hpp"
#include "supervise/front.hpp"
#include "supervise/script_tree.hpp"

namespace dlock::cli {

namespace {

// Linux takes no longer argument, so a longer handle could never be released.
constexpr size_t k_longest_handle = 100'000;

std::string checked_handle(const Plan& plan) {
  std::string handle = encode_handle(plan.claims);
  if (handle.size() > k_longest_handle) {
    throw Error(Fault::usage, cat("these names make a handle past the limit of ", k_longest_handle,
                                  " bytes; shorten them with a filter, as in <env:ID|hash>"));
  }
  return handle;
}

std::string exports(const Strings& variables) {
  std::string text;
  for (const std::string& variable : variables) {
    const auto [name, value] = cut(variable, "=");
    text += value ? cat("export ", name, "=", shell_word(*value), "\n") : cat("unset ", name, "\n");
  }
  return text;
}

std::string as_json(const std::string& handle, const Strings& variables) {
  Json object{{"handle", handle}};
  for (const std::string& variable : variables) {
    const auto [name, value] = cut(variable, "=");
    const std::string member = to_lower(cut(name, "_").after.value_or(name));
    const bool is_number = member.starts_with("token") || member.starts_with("slot");
    if (value) {
      object[member] = is_number ? to_json(to_integer(*value)) : Json(*value);
    }
  }
  return json_line(object);
}

os::Process guarded_process(const Settings& settings) {
  const auto pid = settings.integer("pid", 1, INT32_MAX);
  auto process = pid ? os::Process::find(*pid) : calling_shell();
  if (!process || process->is_zombie()) {
    throw settings.complaint("pid", "there is no such process");
  }
  if (!process->signal(0)) {
    throw settings.complaint("pid", cat("this user could not stop process ", process->pid(),
                                        " if the lock were lost; run dlock as its user"));
  }
  return std::move(*process);
}

RunResult hold_block(const Settings& settings, Locking& locking, Block& block) {
  return run_front(locking.plan, settings.argv(), [&block](Plan& plan, FrontLink& front) {
    return guard_block(plan, front, block);
  });
}

} // namespace

Exit execute_acquire(const Settings& settings) {
  settings.exclude("json", "shell");
  Locking locking(settings, {});
  if (locking.plan.still_busy != StillBusy::fail || locking.busy_code == 0) {
    const std::string reason =
        "acquire exits 0 only with the lock, so it cannot skip; use fail-fast";
    throw locking.busy_code == 0 ? settings.complaint("busy-exit-code", reason)
                                 : settings.complaint("strategy", reason);
  }
  Block block;
  if (locking.plan.rules.renews) {
    block.shell = guarded_process(settings);
  } else if (settings.all("lease").empty()) {
    throw settings.complaint("no-renew",
                             "nothing will stop the job, so say how long it needs with --lease");
  } else {
    for (const OptionName needs_guardian :
         std::initializer_list<OptionName>{"pid", "max-runtime", "on-lost", "leftovers"}) {
      settings.exclude("no-renew", needs_guardian);
    }
    block.kind = Block::Kind::unguarded;
    for (Claim& claim : locking.plan.claims) {
      claim.has_process = false;
    }
  }
  block.announce = [&settings, handle = checked_handle(locking.plan)](const Strings& variables) {
    if (settings.flag("shell")) {
      return cat(exports(variables), "DLOCK_HANDLE=", handle, "\n");
    }
    return settings.flag("json") ? as_json(handle, variables) : handle + "\n";
  };
  const RunResult result = hold_block(settings, locking, block);
  try {
    print(result.output);
  } catch (const Error&) {
    release_block(settings, locking.plan.claims, 1); // nobody has the handle
    throw;
  }
  return conclude(result, locking.busy_code);
}

// Prints the shell text that `locked` evaluates: either the way to run the function, or the way
// out.
Exit execute_begin_function(const Settings& settings) {
  const naming::Job job{.words = settings.operands()};
  if (job.words.empty()) {
    throw Error(Fault::usage, "there is no function to run; write locked --name NAME -- FUNCTION");
  }
  Locking locking(settings, job);
  if (settings.flag("dry-run")) {
    print(as_shell_output(locking.describe()));
    return {};
  }
  Block block{Block::Kind::function, capturing_shell()};
  block.announce = [&job, handle = checked_handle(locking.plan)](const Strings& variables) {
    return cat(exports(variables), "_dlock_handle=", handle, "\nshift $(($# - ", job.words.size(),
               "))\n");
  };
  const RunResult result = hold_block(settings, locking, block);
  if (result.facts.outcome == Outcome::fallback) {
    Strings words;
    std::ranges::transform(locking.plan.fallback, std::back_inserter(words), shell_word);
    print(cat("exec ", join(words, " "), "\n"));
  } else {
    print(result.facts.outcome == Outcome::acquired ? result.output : "exit 0\n");
  }
  return conclude(result, locking.busy_code);
}

} // namespace dlock::cli
