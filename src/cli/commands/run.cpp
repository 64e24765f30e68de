#include "cli/options/hints.hpp"
#include "cli/output/print.hpp"
#include "cli/planning.hpp"
#include "supervise/front.hpp"

#include <cerrno>

namespace dlock::cli {

Exit execute_run(const Settings& settings) {
  const auto text = settings.text("command");
  naming::Job job{.words = settings.operands(), .is_shell_text = text.has_value()};
  if (text) {
    job.words.insert(job.words.begin(), *text);
  }
  if (job.words.empty() && !settings.flag("dry-run")) {
    settings.choice("supersede", k_supersessions, "waiting"); // it may have swallowed the command
    throw Error(Fault::usage, "there is no command to run; write dlock --name NAME -- COMMAND, or "
                              "see dlock --help");
  }
  Locking locking(settings, job);
  if (settings.flag("dry-run")) {
    print(locking.describe(settings));
    return {};
  }
  locking.plan.command = text ? shell_command(*text, settings.operands()) : std::move(job.words);
  RunResult result = run_command(locking.plan);
  result.message +=
      result.exec_error == ENOENT ? other_meaning_of(locking.plan.command.front()) : "";
  return conclude(result, locking.busy_code);
}

} // namespace dlock::cli
