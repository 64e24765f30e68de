#include "supervise/command_job.hpp"

#include "os/command.hpp"
#include "os/files.hpp"
#include "os/host.hpp"
#include "supervise/watch_loop.hpp"

#include <fcntl.h>
#include <sys/wait.h>

#include <cerrno>
#include <map>
#include <utility>

namespace dlock {

namespace {

// A signal that a job has outlived for longer has not ended it.
constexpr Duration k_signal_memory = 5s;

// A child that the guardian starts, and passes the front's signals on to.
class CommandJob final : public Job {
public:
  CommandJob(const Plan& plan, FrontLink& front, bool adopts_orphans)
      : m_front(front), m_command({&plan.command, &plan.fallback}, front.inherited()),
        m_adopts_orphans(adopts_orphans) {}

  // The one point at which a job starts.
  void start(bool is_fallback, Strings variables, const std::string& member) {
    // systemd's libraries heed their variables only in the process that these name.
    for (const char* const name : {"LISTEN_PID", "WATCHDOG_PID", "SYSTEMD_EXEC_PID"}) {
      if (os::environment_variable(name) == cat(m_front.pid())) {
        variables.push_back(cat(name, "=", m_command.pid()));
        variables.push_back(cat(name, "FDID")); // which names it once more, by its pidfd
      }
    }
    if (m_front.was_paused()) {
      signal_command(SIGCONT); // which discards a stop that it got while it waited
    }
    m_command.start(is_fallback ? 1 : 0, variables);
    m_front.announce_start(member);
    m_tidy_at = now() + k_short_job;
  }

  std::vector<pollfd> events() const override { return m_front.events(); }
  bool has_status() const override { return true; }

  JobState look() override {
    take_signals();
    const bool has_no_child = os::reap_children([this](pid_t pid, int status) {
      if (pid == m_command.pid() && !m_end) {
        follow_command(status);
      }
    });
    if (m_end) {
      m_end->was_asked = m_is_asked_to_end;
    }
    const bool left_nothing = has_no_child && m_adopts_orphans;
    if (now() >= m_tidy_at && !left_nothing && !(m_end && m_end->exec_error != 0)) {
      m_tidy_at = k_never;
      os::let_go_of_caller();
    }
    return {.end = m_end,
            .is_abandoned = m_front.has_died(),
            .left_nothing = left_nothing,
            .next_look = m_tidy_at};
  }

  void before_lingering() override {
    m_lingers = true;
    os::silence(STDERR_FILENO);
  }

  bool has_had_signal(const os::Process& process) const override {
    return m_group_signal != 0 && time_since(m_group_signal_at) < k_signal_memory &&
           getpgid(process.local_pid()) == m_callers_group && !process.ignores(m_group_signal);
  }

  void kill_blindly() override { signal_command(SIGKILL); }

private:
  void follow_command(int status) {
    if (WIFSTOPPED(status)) {
      return m_front.suspend(WSTOPSIG(status));
    }
    m_front.resume();
    if (!WIFCONTINUED(status)) {
      const int problem = status != 0 ? m_command.exec_error() : 0;
      m_end = problem != 0 ? JobEnd{Outcome::error, status, problem} : JobEnd::with_status(status);
    }
  }

  void take_signals() {
    while (const auto signal = m_front.own_signals().next()) {
      m_own_senders[signal->number] = signal->sender;
      // While the front lives, it alone speaks for the caller.
      if (m_lingers) {
        note_signal(signal->number);
      }
    }
    while (const auto message = m_front.next()) {
      if (message->kind == Message::Kind::signal) {
        relay(message->signal);
      }
    }
  }

  void relay(const os::Signal& signal) {
    note_signal(signal.number);
    // What the guardian got too was aimed at dlock's program, as by pidof, and not at the group.
    const auto own = m_own_senders.extract(signal.number);
    const bool hit_guardian = own && own.mapped() == signal.sender && signal.number != SIGCONT;
    // A CONT to the group may have overtaken a stop that was relayed.
    const bool undoes_stop = signal.number == SIGCONT && std::exchange(m_has_relayed_stop, false);
    const bool reached_group = signal.reached_group && !hit_guardian;
    if (reached_group && would_end(signal.number)) {
      m_group_signal = signal.number;
      m_group_signal_at = now();
    }
    if (!reached_group || undoes_stop || getpgid(m_command.pid()) != m_callers_group) {
      m_has_relayed_stop =
          m_has_relayed_stop || (os::is_job_control(signal.number) && signal.number != SIGCONT);
      signal_command(signal.number);
    }
  }

  bool would_end(int signal) const {
    return m_front.inherited().effect_of(signal) == os::InheritedSignals::Effect::ends;
  }

  void note_signal(int number) {
    const bool asks =
        number == SIGTERM || number == SIGINT || number == SIGHUP || number == SIGQUIT;
    m_is_asked_to_end = m_is_asked_to_end || (asks && would_end(number));
  }

  void signal_command(int number) const {
    if (!m_end) {
      kill(m_command.pid(), number);
    }
  }

  FrontLink& m_front;
  pid_t m_callers_group = getpgrp();
  os::Command m_command;
  bool m_adopts_orphans;
  std::optional<JobEnd> m_end;
  std::map<int, pid_t> m_own_senders;
  int m_group_signal = 0;
  Instant m_group_signal_at;
  bool m_has_relayed_stop = false;
  Instant m_tidy_at = k_never;
  bool m_is_asked_to_end = false;
  bool m_lingers = false;
};

// Of a file that exists, although running it says otherwise.
std::string missing_interpreter(std::string_view start) {
  if (start.starts_with("\177ELF")) {
    return "its dynamic loader is missing; link it statically, or use an image with its C library";
  }
  const std::string_view line =
      start.starts_with("#!") ? cut(start.substr(2), "\n").before : "/bin/sh";
  return line.ends_with('\r')
             ? "its interpreter is missing, since the #! line ends in CR LF; save it with LF"
             : cat("its interpreter, ", quote(cut(trim(line), " ").before),
                   ", is missing; install that, or mend the #! line");
}

std::string explain_exec_error(const std::string& program, int problem, const std::string& path) {
  constexpr size_t k_longest_line = 256;
  std::string reason = errno_text(problem);
  if (problem == ENOENT && path.empty()) {
    reason = "not found in PATH; give its full path, or use -c for shell text";
  } else if (const auto start =
                 problem == ENOENT ? os::read_file(AT_FDCWD, path, k_longest_line) : std::nullopt) {
    reason = missing_interpreter(*start);
  } else if (problem == EACCES) {
    reason += "; it must be a file with execute permission";
  }
  return cat("cannot run ", quote(program), ": ", reason);
}

} // namespace

RunResult guard_command(Plan& plan, FrontLink& front, ProcessTree& fronts_tree) {
  const auto own_tree = fronts_tree.for_child();
  ProcessTree& tree = own_tree ? *own_tree : fronts_tree;
  std::optional<CommandJob> job;
  const auto prepare = [&] {
    if (!job) {
      job.emplace(plan, front, tree.adopts_orphans());
    }
  };
  // A run that may wait gets the fork out of the way. Any other is spared it if it is refused.
  if (plan.wait != 0ms || !plan.backend->leaves_no_trace()) {
    prepare();
  }
  LockSession session(plan, front);
  const auto refusal = session.acquire(prepare);
  const bool falls_back = refusal && refusal->outcome == Outcome::fallback;
  if (falls_back) {
    plan.rules.leftovers = Leftovers::release;
    prepare();
    front.detach();
  } else if (refusal) {
    return *refusal;
  }
  const std::string& program = (falls_back ? plan.fallback : plan.command).front();
  // Now, because the guardian leaves the working directory once the job is under way.
  const std::string path = program.contains('/') ? os::absolute_path(program) : "";
  WatchLoop loop(plan, front, session, tree);
  const RunResult acquired = session.result(Outcome::acquired);
  job->start(falls_back, falls_back ? Strings() : job_variables(plan, acquired), acquired.member);
  RunResult result = loop.run(*job);
  if (result.exec_error != 0) {
    result.message = explain_exec_error(program, result.exec_error, path);
  } else if (falls_back && is_finished(result.outcome)) {
    result.outcome = Outcome::fallback;
  }
  return result;
}

} // namespace dlock
