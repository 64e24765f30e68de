#include "supervise/front.hpp"

#include "base/log.hpp"
#include "lock/lock_set.hpp"
#include "os/title.hpp"
#include "supervise/job_tree.hpp"

#include <sys/wait.h>
#include <unistd.h>

namespace dlock {

namespace {

[[noreturn]] void be_guardian(Plan& plan, FrontLink& front, const GuardianWork& work) {
  RunResult result;
  try {
    result = work(plan, front);
  } catch (const std::exception& error) {
    result = RunResult::failure(error);
  }
  log::drain(200ms);
  if (!front.deliver(result)) {
    plan.record(result);
  }
  _exit(0);
}

class Front {
public:
  Front(Plan& plan, pid_t guardian, os::Fd socket, os::SignalReader& signals,
        std::vector<pid_t> earlier_children)
      : m_plan(plan), m_guardian(guardian), m_socket(std::move(socket)), m_signals(signals),
        m_earlier_children(std::move(earlier_children)) {}

  RunResult await_verdict() {
    // Most runs are over sooner than a pipeline could miss its end of file.
    Deadline tidy_up{now() + k_moment};
    std::vector<pollfd> watched{{m_socket.get(), POLLIN, 0}, {m_signals.fd(), POLLIN, 0}};
    while (true) {
      if (!os::wait_for_any(watched, tidy_up)) {
        let_go_of_descriptors();
        tidy_up = {};
      } else if (watched[0].revents == 0) {
        handle_signals();
      } else if (const auto message = os::receive_message(m_socket.get())) {
        return message->empty() ? stand_in() : accept(RunResult::decode(*message));
      }
    }
  }

private:
  void let_go_of_descriptors() const {
    if (!m_plan.command.empty()) {
      os::close_inherited_descriptors();
    }
  }

  RunResult accept(RunResult result) {
    // Waiting leaves no zombie, and adds the job's CPU time to ours.
    while (!result.facts.guardian_stays && !m_guardian_status) {
      collect(m_guardian, 0);
    }
    return result;
  }

  void handle_signals() {
    while (auto signal = m_signals.next()) {
      if (signal->number == SIGCHLD) {
        while (collect(-1, WNOHANG)) {
        }
      } else if (signal->number != SIGCONT) {
        // A hangup goes to the session's leader alone, not to the whole group.
        signal->from_terminal &= signal->number != SIGHUP || getsid(0) != getpid();
        FrontLink::relay(m_socket.get(), *signal);
      }
    }
  }

  bool collect(pid_t which, int options) {
    int status = 0;
    const pid_t pid = waitpid(which, &status, options | WUNTRACED);
    if (pid != m_guardian) {
      std::erase_if(m_earlier_children, [&](pid_t p) { return p == pid && !WIFSTOPPED(status); });
    } else if (!WIFSTOPPED(status)) {
      m_guardian_status = status;
    } else if (WSTOPSIG(status) == SIGSTOP || (options & WNOHANG) == 0) {
      kill(m_guardian, SIGCONT);
    }
    return pid > 0;
  }

  RunResult stand_in() {
    accept({});
    JobTree tree(m_earlier_children);
    tree.kill_and_wait();
    release_for_dead_guardian(m_plan);
    const int status = m_guardian_status.value_or(0);
    return {.facts = {.outcome = Outcome::killed},
            .message = cat("the lock-guardian process died (",
                           WIFSIGNALED(status) ? os::signal_name(WTERMSIG(status))
                                               : cat("status ", WEXITSTATUS(status)),
                           "), so the job was stopped")};
  }

  Plan& m_plan;
  pid_t m_guardian;
  std::optional<int> m_guardian_status;
  os::Fd m_socket;
  os::SignalReader& m_signals;
  std::vector<pid_t> m_earlier_children;
};

} // namespace

void release_for_dead_guardian(Plan& plan) try {
  LockSet locks(*plan.backend, plan.claims, plan.timeout);
  locks.take_over();
  locks.release({.outcome = Outcome::killed, .tree_killed = true}, plan.timeout);
} catch (const Error& error) {
  log::detail(cat("could not release: ", error.what()));
}

RunResult run_front(Plan& plan, std::span<char*> argv, const GuardianWork& work) {
  const os::InheritedSignals inherited;
  os::SignalReader signals;
  auto [front_end, guardian_end] = os::socket_pair();
  std::vector<pid_t> earlier_children = os::own_children();
  os::adopt_orphans();
  if (getpid() == 1) {
    plan.rules.leftovers = Leftovers::kill; // nothing outlives PID 1, so stop it in good order
  }
  plan.backend->before_fork();
  const pid_t guardian = fork();
  if (guardian < 0) {
    throw system_error("cannot start the guardian: fork");
  }
  if (guardian == 0) {
    front_end.close();
    os::set_process_title(k_guardian_title, argv);
    FrontLink front(std::move(guardian_end), inherited, signals);
    be_guardian(plan, front, work);
  }
  guardian_end.close();
  RunResult result =
      Front(plan, guardian, std::move(front_end), signals, std::move(earlier_children))
          .await_verdict();
  // The run of a block is not over yet; its guardian records the end.
  if (result.facts.outcome != Outcome::acquired || !result.facts.guardian_stays) {
    plan.record(result);
  }
  return result;
}

} // namespace dlock
