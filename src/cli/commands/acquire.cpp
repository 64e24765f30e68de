#include "cli/commands/release.hpp"
#include "cli/handle.hpp"
#include "cli/output/json.hpp"
#include "cli/output/print.hpp"
#include "cli/planning.hpp"
#include "os/shell.hpp"
#include "supervise/front.hpp"

namespace dlock::cli {

namespace {

// Linux takes no longer argument, so a longer handle could never be released.
constexpr size_t k_longest_handle = 100'000;

void check_handle(const Plan& plan) {
  if (encode_handle(plan.claims).size() > k_longest_handle) {
    throw Error(Fault::usage, cat("these names make a handle past the limit of ", k_longest_handle,
                                  " bytes; shorten them with a filter, as in <env:ID|hash>"));
  }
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

std::string announcement(const Settings& settings, const Plan& plan, const RunResult& result) {
  const std::string handle = encode_handle(plan.claims);
  const Strings variables = job_variables(plan, result);
  if (settings.flag("shell")) {
    return cat(exports(variables), "DLOCK_HANDLE=", handle, "\n");
  }
  return settings.flag("json") ? as_json(handle, variables) : handle + "\n";
}

os::Process calling_shell() {
  const auto refusal = [](const std::string& reason, std::string_view cure) {
    return Error(Fault::usage,
                 cat(reason, "; name the process to hold the lock for with --pid", cure));
  };
  constexpr std::string_view k_or_wrap = ", or wrap the work with dlock --name NAME -- COMMAND";
  auto caller = os::find_calling_script();
  if (!caller) {
    throw refusal("cannot see the calling shell in /proc", k_or_wrap);
  }
  const os::Process& process = caller->process;
  if (process.local_pid() == 1 && !(caller->captures_output && os::is_interactive_shell(process))) {
    throw refusal("the caller of dlock is PID 1, which could not be stopped if the lock were lost",
                  cat(", give the container an init", k_or_wrap));
  }
  if (!os::is_shell(process)) {
    throw refusal(cat("the caller of dlock is ", printable(process.name()), "[", process.pid(),
                      "], which is not a shell"),
                  k_or_wrap);
  }
  if (caller->is_in_doubt) {
    throw refusal("the handle goes past the calling shell to another, and dlock cannot tell which "
                  "needs the lock",
                  ", as in --pid $$ or --pid $PPID");
  }
  return std::move(caller->process);
}

os::Process guarded_process(const Settings& settings) {
  const auto pid = settings.integer("pid", 1, INT32_MAX);
  if (pid && !os::has_own_proc()) {
    throw settings.complaint("pid", "/proc is that of another PID namespace; mount this one's own");
  }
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

RunResult begin(const Settings& settings, Plan& plan) {
  if (plan.rules.renews) {
    require_means_to_stop(plan.claims.size());
    return begin_block(plan, Block::Kind::script, guarded_process(settings));
  }
  if (settings.all("lease").empty()) {
    throw settings.complaint("no-renew",
                             "nothing will stop the job, so say how long it needs with --lease");
  }
  for (const OptionName needs_guardian : std::initializer_list<OptionName>{
           "pid", "max-runtime", "on-lost", "leftovers", "stop-signal"}) {
    settings.exclude("no-renew", needs_guardian);
  }
  if (plan.claims.front().supersede == Supersede::running) {
    throw settings.complaint("supersede",
                             "under --no-renew nothing could stop the older job; write waiting");
  }
  for (Claim& claim : plan.claims) {
    claim.has_process = false;
  }
  return begin_unguarded(plan);
}

// Nobody has the handle if it cannot be printed.
void hand_over(const Settings& settings, const Plan& plan, const std::string& text) try {
  print(text);
} catch (const Error&) {
  release_block(settings, plan.claims, 1);
  throw;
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
  check_handle(locking.plan);
  const RunResult result = begin(settings, locking.plan);
  if (result.outcome == Outcome::acquired) {
    locking.plan.claims = taken_claims(locking.plan.claims, result);
    hand_over(settings, locking.plan, announcement(settings, locking.plan, result));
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
    print(as_shell_output(locking.describe(settings)));
    return {};
  }
  Plan& plan = locking.plan;
  check_handle(plan);
  require_means_to_stop(plan.claims.size());
  const auto caller = os::find_caller();
  if (!caller || !caller->captures_output) {
    throw Error(Fault::usage, "cannot see the shell that runs the function in /proc; make the "
                              "function a script, and wrap that with dlock --name NAME -- SCRIPT");
  }
  const RunResult result = begin_block(plan, Block::Kind::function, caller->process);
  if (result.outcome == Outcome::acquired) {
    hand_over(settings, plan,
              cat(exports(job_variables(plan, result)),
                  "_dlock_handle=", encode_handle(plan.claims),
                  "\n_dlock_quiet=", settings.flag("quiet") ? "yes" : "",
                  "\n_dlock_log_format=", settings.choice("log-format", k_log_formats, "text").name,
                  "\nshift $(($# - ", job.words.size(), "))\n"));
  } else if (result.outcome == Outcome::fallback) {
    Strings words;
    std::ranges::transform(locking.plan.fallback, std::back_inserter(words), shell_word);
    print(cat("exec ", join(words, " "), "\n"));
  } else {
    print("exit 0\n");
  }
  return conclude(result, locking.busy_code);
}

} // namespace dlock::cli
