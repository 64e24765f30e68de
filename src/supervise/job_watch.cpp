#include "supervise/job_watch.hpp"

#include "base/log.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <utility>

namespace dlock {

namespace {

using Scope = JobTree::Scope;

// A daemon calls setsid only a little after its parent has exited.
constexpr Duration k_time_to_detach = 200ms;
constexpr Duration k_quick_look = 2ms;
constexpr Duration k_slow_look = 200ms;
constexpr Duration k_time_to_die = 1s;

} // namespace

JobWatch::JobWatch(pid_t command, pid_t callers_group, const Rules& rules, LeaseMonitor& monitor,
                   FrontLink& front, std::function<void(int, const std::string&)> on_lingering)
    : m_command(command), m_callers_group(callers_group), m_rules(rules), m_monitor(monitor),
      m_front(front), m_on_lingering(std::move(on_lingering)) {
  m_tree.set_command(command);
}

int JobWatch::run() {
  m_next_look = m_started + k_moment;
  while (true) {
    m_monitor.sleep({{m_front.own_signals().fd(), POLLIN, 0}, {m_front.fd(), POLLIN, 0}},
                    m_next_look);
    m_next_look = k_never;
    take_signals();
    if (!m_tree.reap() || (m_deputy && m_tree.census(Scope::everything).empty())) {
      break;
    }
    const Force force = m_monitor.update();
    apply(force);
    const auto status = m_tree.command_status();
    if (force == Force::none && status && leftovers_are_done(*status)) {
      break;
    }
    if (now() >= m_started + k_moment) {
      let_go_of_descriptors();
    } else {
      m_next_look = std::min(m_next_look, m_started + k_moment);
    }
  }
  return m_tree.command_status().value_or(0);
}

void JobWatch::take_signals() {
  // While the front lives, it alone speaks for the caller.
  while (const auto signal = m_front.own_signals().next()) {
    if (!m_leftovers.empty()) {
      note_signal(signal->number);
    }
  }
  while (const auto signal = m_front.next_signal()) {
    note_signal(signal->number);
    if (!signal->from_terminal || getpgid(m_command) != m_callers_group) {
      m_tree.signal_command(signal->number);
    }
  }
  if (m_front.front_died()) {
    m_monitor.front_died();
  }
}

void JobWatch::note_signal(int number) {
  const bool asks = number == SIGTERM || number == SIGINT || number == SIGHUP || number == SIGQUIT;
  m_asked_to_end = m_asked_to_end || (asks && m_front.inherited().would_terminate(number));
}

void JobWatch::apply(Force force) {
  const bool is_new = std::exchange(m_applied, force) != force;
  if (is_new) {
    m_applied_at = now();
    log::detail(force == Force::kill ? "killing the job" : "terminating the job");
  }
  if (force == Force::terminate && is_new) {
    m_tree.terminate(Scope::everything);
  } else if (force == Force::kill) {
    m_tree.kill(Scope::everything);
    const bool overdue = time_since(m_applied_at) > k_time_to_die;
    look_again_in(overdue ? k_slow_look : k_quick_look);
    if (overdue && !std::exchange(m_reported_survivors, true)) {
      log::error(cat("cannot stop ", summarise(m_tree.census(Scope::everything)),
                     ", and will not release before it ends; for a job that changes user, run "
                     "dlock as that user"));
    }
  }
}

bool JobWatch::leftovers_are_done(int wait_status) {
  // KILL may have hit the whole group, and the front's death may be yet to show.
  if (m_rules.leftovers == Leftovers::kill ||
      (WIFSIGNALED(wait_status) && WTERMSIG(wait_status) == SIGKILL)) {
    return stop_leftovers(Scope::everything);
  }
  // A shell that dies of a signal leaves its foreground program running.
  if (m_asked_to_end || WIFSIGNALED(wait_status)) {
    return stop_leftovers(Scope::attached);
  }
  return m_rules.leftovers == Leftovers::release || m_monitor.cause() == Cause::lock_lost ||
         hold_for_leftovers(wait_status);
}

bool JobWatch::stop_leftovers(Scope scope) {
  if (!m_leftovers_terminated) {
    m_leftovers_terminated = now();
    m_tree.terminate(scope);
  }
  const Duration waited = time_since(*m_leftovers_terminated);
  if (waited >= m_rules.grace) {
    m_tree.kill(scope);
  }
  look_again_in(std::clamp(waited / 10, k_quick_look, k_slow_look / 10));
  return m_tree.census(scope).empty();
}

bool JobWatch::hold_for_leftovers(int wait_status) {
  const Strings attached = m_tree.census(Scope::attached);
  if (attached.empty()) {
    return true;
  }
  m_command_ended = m_command_ended.value_or(now());
  if (time_since(*m_command_ended) < k_time_to_detach) {
    look_again_in(k_quick_look);
    return false;
  }
  const std::string names = summarise(attached);
  const std::string before = std::exchange(m_leftovers, names);
  if (before.empty()) {
    let_go_of_descriptors();
    os::silence(STDERR_FILENO);
    appoint_deputy();
    m_on_lingering(wait_status, names);
  }
  if (before != names) {
    m_monitor.annotate("leftovers: " + names);
  }
  look_again_in(k_slow_look);
  return false;
}

// It does not release: its copy of the connection is in an unknown state, and the lease will end.
void JobWatch::appoint_deputy() {
  if (auto self = os::Process::self()) {
    ScriptTree leftovers(std::move(*self), true);
    leftovers.refresh();
    m_deputy.emplace(leftovers, m_front.fd(), [] {}).arm();
    m_tree.spare(m_deputy->pid());
  }
}

void JobWatch::let_go_of_descriptors() {
  if (std::exchange(m_holds_descriptors, false)) {
    os::close_inherited_descriptors();
  }
}

} // namespace dlock
