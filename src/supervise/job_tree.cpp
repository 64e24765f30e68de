#include "supervise/job_tree.hpp"

#include "os/deadline.hpp"

#include <csignal>

namespace dlock {

void JobTree::signal_command(int signal) const {
  if (m_command > 0 && !m_command_status) {
    ::kill(m_command, signal);
  }
}

bool JobTree::reap() {
  return os::reap_children([this](pid_t pid, int status) {
    ++m_reaped;
    std::erase(m_spared, pid);
    if (pid == m_command && !m_command_status) {
      m_command_status = status;
    }
  });
}

void JobTree::terminate(Scope scope) {
  if (!os::Process::self()) {
    signal_command(SIGTERM);
  }
  for_each(scope, [](const os::Process& process) {
    process.signal(SIGTERM);
    process.signal(SIGCONT);
  });
}

void JobTree::kill(Scope scope) {
  if (!os::Process::self()) {
    signal_command(SIGKILL);
  }
  for_each(scope, kill_or_relay);
}

void JobTree::kill_and_wait() {
  for (Duration pause = 1ms; reap() && !census(Scope::everything).empty();) {
    kill(Scope::everything);
    os::sleep_until({now() + pause});
    pause = std::min<Duration>(pause + 1ms, 100ms);
  }
}

Strings JobTree::census(Scope scope) {
  Strings found;
  // A walk misses a process whose parent dies under it. That death shows in the next reaping.
  constexpr int k_most_walks = 20;
  for (int walk = 0, quiet = 0; found.empty() && quiet < 2; ++walk) {
    if (walk == k_most_walks) {
      return {"short-lived processes"};
    }
    const size_t reaped = m_reaped;
    for_each(scope, [&found](const os::Process& process) { found.push_back(label_of(process)); });
    reap();
    quiet = reaped == m_reaped ? quiet + 1 : 0;
  }
  return found;
}

void JobTree::for_each(Scope scope, const std::function<void(const os::Process&)>& visit) {
  const auto self = os::Process::self();
  if (!self) {
    return;
  }
  if (scope == Scope::attached && !m_callers_session) {
    const auto front = os::Process::find(self->parent());
    m_callers_session = front ? front->session() : 0;
  }
  os::for_each_descendant(*self, [&](const os::Process& process) {
    if (std::ranges::count(m_spared, process.pid()) != 0) {
      return false;
    }
    // A nested run's job is attached although its guardian is not, so the walk goes on.
    if (scope == Scope::everything || process.session() == m_callers_session) {
      visit(process);
    }
    return true;
  });
}

void kill_or_relay(const os::Process& process) {
  const bool relays = std::ranges::any_of(process.children(), [](pid_t pid) {
    const auto child = os::Process::find(pid);
    return child && !child->is_zombie() && !child->signal(0);
  });
  process.signal(relays ? SIGTERM : SIGKILL);
}

std::string label_of(const os::Process& process) {
  return cat(printable(process.name()), "[", process.pid(), "]");
}

std::string leftovers_notice(const std::string& leftovers) {
  return cat("the lock stays held for what the job left running: ", leftovers, "; see --leftovers");
}

std::string summarise(const Strings& processes) {
  constexpr size_t k_named = 3;
  if (processes.size() <= k_named) {
    return join(processes, ", ");
  }
  return cat(join({processes.begin(), processes.begin() + k_named}, ", "), " and ",
             processes.size() - k_named, " more");
}

} // namespace dlock
