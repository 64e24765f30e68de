#include "supervise/front.hpp"

#include "base/log.hpp"
#include "supervise/block_job.hpp"
#include "supervise/command_job.hpp"
#include "supervise/deputy.hpp"
#include "supervise/helpers.hpp"
#include "supervise/tree/namespace_tree.hpp"
#include "supervise/witness.hpp"

#include <sys/wait.h>
#include <unistd.h>

namespace dlock {

namespace {

using Kind = Message::Kind;
using GuardianWork = std::function<RunResult(FrontLink&)>;

// Many jobs are over sooner, and none has got far.
constexpr Duration k_witness_delay = 2ms;

[[noreturn]] void be_guardian(Link link, const os::InheritedSignals& inherited, pid_t fronts_pid,
                              Backend& backend, const GuardianWork& work) {
  std::optional<FrontLink> front;
  RunResult result;
  try {
    result = work(front.emplace(link, inherited, fronts_pid, backend));
  } catch (const Interrupted&) {
    result = RunResult::interruption(front->interruption());
  } catch (const std::exception& error) {
    result = RunResult::failure(error);
  }
  log::drain(200ms);
  if (result.outcome != Outcome::acquired) {
    front ? front->deliver(result) : link.pass_on(result);
  }
  _exit(0);
}

class Front {
public:
  // `job` is what to kill if the guardian dies, or null while nothing relies on the lock.
  Front(Plan& plan, const os::InheritedSignals& inherited, ProcessTree* job,
        const GuardianWork& work)
      : m_plan(plan), m_job(job) {
    auto [ours, theirs] = os::socket_pair();
    const pid_t front = getpid();
    plan.backend->before_fork();
    m_guardian = os::fork_as(k_guardian_title, plan.argv);
    if (m_guardian == 0) {
      ours.close();
      be_guardian(Link(std::move(theirs), plan), inherited, front, *plan.backend, work);
    }
    m_link.emplace(std::move(ours), plan);
  }

  Front(const Front&) = delete;
  Front& operator=(const Front&) = delete;

  // Waiting leaves no zombie, and adds the job's CPU time to ours. After a failure here, it lets
  // the guardian stop the job first.
  ~Front() {
    m_witness.reset();
    m_link->close();
    if (!m_is_relieved) {
      await_guardian();
    }
  }

  Link& link() { return *m_link; }

  // A deputy has taken over, so the guardian may stay.
  void relieve() { m_is_relieved = true; }

  RunResult await_result() try { return follow_guardian(); } catch (const Error&) {
    // The guardian stops the job on seeing this, unless it is dead itself.
    m_link->close();
    await_guardian();
    stand_in_for_guardian(m_plan, m_job, m_told);
    throw;
  }

private:
  RunResult follow_guardian() {
    std::vector<pollfd> events{{m_link->fd(), POLLIN, 0}, {m_signals.fd(), POLLIN, 0}};
    while (true) {
      if (!os::wait_for_any(events, {m_witness ? m_witness->forget_at() : m_settle_at})) {
        m_witness ? m_witness->forget() : settle_in();
      } else if (events[1].revents != 0) {
        relay_signals();
      }
      const auto message = events[0].revents != 0 ? m_link->receive() : std::nullopt;
      if (!message) {
        continue;
      }
      if (message->kind == Kind::result || message->kind == Kind::hung_up) {
        m_witness.reset();
        m_settle_at = k_never;
        return message->kind == Kind::result ? m_told.emplace(message->result) : stand_in();
      }
      if (message->kind == Kind::started) {
        m_told = message->result;
        m_settle_at = now() + k_witness_delay;
      } else if (message->kind == Kind::suspend) {
        os::stop_by(message->signal.number,
                    [this] { return !os::wait_for(m_link->fd(), POLLIN, {now()}); });
        m_link->send({Kind::awake});
      }
    }
  }

  void settle_in() {
    m_settle_at = k_never;
    os::let_go_of_caller();
    try {
      m_witness.emplace(m_plan.argv, m_link->fd());
    } catch (const Error& error) {
      log::detail(error.what()); // a signal to the group then reaches the job twice
    }
  }

  void relay_signals() {
    while (auto signal = m_signals.next()) {
      if (signal->number == SIGCHLD) {
        os::reap_children([this](pid_t pid, int status) { follow_child(pid, status); });
      } else if (signal->sender != m_guardian) {
        signal->reached_group =
            (m_witness && m_witness->has_seen(*signal)) || signal->reached_group;
        m_link->send({Kind::signal, *signal});
      } else if (signal->number == SIGCONT && m_witness && m_witness->has_had(SIGCONT)) {
        // One to the group has merged with the guardian's, and may have to undo a relayed stop.
        signal->reached_group = true;
        m_link->send({Kind::signal, *signal});
      }
    }
  }

  void follow_child(pid_t pid, int status) {
    const bool is_witness = m_witness && pid == m_witness->pid();
    if (WIFCONTINUED(status) || (pid != m_guardian && !is_witness)) {
      return;
    }
    if (WIFSTOPPED(status)) {
      kill(pid, SIGCONT);
    } else if (is_witness) {
      m_witness.reset();
    } else {
      m_guardian_status = status;
    }
  }

  void await_guardian() {
    for (int status = 0; !m_guardian_status;) {
      if (waitpid(m_guardian, &status, WUNTRACED) > 0) {
        follow_child(m_guardian, status);
      } else if (errno != EINTR) {
        return;
      }
    }
  }

  RunResult stand_in() {
    await_guardian(); // its children are ours only then
    const int status = m_guardian_status.value_or(0);
    const std::string cause =
        WIFSIGNALED(status) ? cat(" (", os::signal_name(WTERMSIG(status)), ")") : "";
    RunResult result = stand_in_for_guardian(m_plan, m_job, m_told, cause);
    m_link->report(result);
    return result;
  }

  Plan& m_plan;
  ProcessTree* m_job;
  os::SignalReader m_signals;
  pid_t m_guardian = 0;
  std::optional<int> m_guardian_status;
  std::optional<Link> m_link;
  std::optional<Witness> m_witness;
  Instant m_settle_at = k_never;
  std::optional<RunResult> m_told; // of the job, once it has started
  bool m_is_relieved = false;
};

void require_descriptors(size_t locks) {
  // For the link, signals, events, the spares of two trees, and a store's connections and look-ups.
  constexpr size_t k_descriptors = 2 * os::SpareDescriptors::k_count + 12;
  os::ensure_free_descriptors(k_descriptors + 2 * locks);
}

} // namespace

void require_means_to_stop(size_t locks) {
  require_descriptors(locks);
  os::require_proc();
}

RunResult run_command(Plan& plan) {
  const bool takes_namespace = NamespaceTree::is_needed_and_safe();
  (takes_namespace ? require_descriptors : require_means_to_stop)(plan.claims.size());
  const os::InheritedSignals inherited;
  if (getpid() == 1 && plan.rules.leftovers != Leftovers::wait) {
    plan.rules.leftovers = Leftovers::kill; // nothing outlives PID 1, so stop it in good order
  }
  const std::unique_ptr<ProcessTree> tree =
      takes_namespace ? std::make_unique<NamespaceTree>() : own_descendants();
  Front front(plan, inherited, tree.get(),
              [&](FrontLink& link) { return guard_command(plan, link, *tree); });
  RunResult result = front.await_result();
  if (result.guardian_stays) {
    try {
      leave_deputy(plan, front.link(), *tree, result);
      front.relieve();
    } catch (const Error& error) {
      log::warning(result.message);
      log::warning(cat("dlock stays too, since it could not leave them guarded: ", error.what()));
      result = front.await_result();
    }
  }
  return result;
}

RunResult begin_block(Plan& plan, Block::Kind kind, const os::Process& shell) {
  const os::InheritedSignals inherited;
  const std::string owner = new_owner_for(geteuid());
  for (Claim& claim : plan.claims) {
    claim.owner = owner;
    claim.pid = shell.local_pid();
    claim.command = kind == Block::Kind::script ? printable(shell.name()) : claim.command;
  }
  Block block(kind, shell);
  try {
    // The guardian's copy keeps `release` from the store for as long as the job may be alive.
    ReleaseSocket socket(owner, block.user());
    Front front(plan, inherited, nullptr,
                [&](FrontLink& link) { return guard_block(plan, link, block, socket); });
    RunResult result = front.await_result();
    if (result.guardian_stays) {
      plan.claims = taken_claims(plan.claims, result);
      leave_deputy(plan, front.link(), block, socket);
      front.relieve();
      if (!front.link().send({Kind::claimed})) {
        throw system_error("cannot reach the guardian");
      }
    } else {
      block.tree().unmark_root();
    }
    return result;
  } catch (const Error&) {
    block.tree().unmark_root();
    throw;
  }
}

RunResult begin_unguarded(Plan& plan) {
  const os::InheritedSignals inherited;
  return Front(plan, inherited, nullptr,
               [&](FrontLink& link) { return acquire_unguarded(plan, link); })
      .await_result();
}

} // namespace dlock
