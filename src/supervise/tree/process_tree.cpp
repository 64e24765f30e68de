#include "supervise/tree/process_tree.hpp"

#include "base/error.hpp"
#include "os/children.hpp"
#include "supervise/tree/child_tree.hpp"

#include <unistd.h>

#include <csignal>

namespace dlock {

namespace {

// For the guardian of a nested run, whose job is dead, to release its own locks.
constexpr Duration k_time_to_release = 500ms;

// Such as sudo, which can pass a TERM on to a child that we may not signal, but not a KILL.
bool is_relay(const os::Process& process) {
  bool relays = false;
  if (process.user() != geteuid()) {
    const auto try_child = [&relays](const os::Process& child) {
      relays = relays || !child.signal(0);
      return false;
    };
    os::walk_descendants(process, try_child, nullptr);
  }
  return relays;
}

} // namespace

std::string Census::summary() const {
  constexpr size_t k_named = 3;
  if (processes.empty()) {
    return trouble.empty() ? "processes that dlock cannot see" : cat("the job (", trouble, ")");
  }
  if (processes.size() <= k_named) {
    return join(processes, ", ");
  }
  return cat(join({processes.begin(), processes.begin() + k_named}, ", "), " and ",
             processes.size() - k_named, " more");
}

Census ProcessTree::census(Scope scope) {
  return look(scope, [](const os::Process&, Helper) {});
}

Census ProcessTree::terminate(Scope scope, int signal, const os::ProcessFilter& has_had_signal) {
  // The witness of a nested run goes first, so that its dlock does not relay a second copy.
  std::vector<os::ProcessId> members;
  Census found = look(scope, [&](const os::Process& process, Helper helper) {
    if (helper == Helper::witness && !has_had_signal(process)) {
      process.signal(signal);
    } else if (helper == Helper::none && !has_had_signal(process)) {
      before_signal();
      members.push_back(process.id());
    }
  });
  for (const os::ProcessId& id : members) {
    m_spare.lend([&] {
      try {
        if (const auto process = os::Process::find(id); process && process->signal(signal)) {
          process->signal(SIGCONT);
        }
      } catch (const Error& error) {
        found.trouble = error.what();
      }
    });
  }
  return found;
}

Census ProcessTree::kill(Scope scope) {
  m_kill_keepers_at = std::min(m_kill_keepers_at, now() + k_time_to_release);
  return look(scope, [this](const os::Process& process, Helper helper) {
    if (helper == Helper::none || (helper != Helper::witness && now() >= m_kill_keepers_at)) {
      before_signal();
      process.signal(is_relay(process) ? SIGTERM : SIGKILL);
    }
  });
}

std::unique_ptr<ProcessTree> ProcessTree::for_child() {
  return adopts_orphans() ? own_descendants() : nullptr;
}

Census ProcessTree::look(Scope scope, const std::function<void(const os::Process&, Helper)>& act) {
  Census found;
  const auto take = [&](const os::Process& process) {
    // A session that cannot be told counts as the caller's.
    if (scope == Scope::attached && process.session() >= 0 && process.session() != session()) {
      return;
    }
    const Helper helper = helper_kind(process);
    act(process, helper);
    if (helper != Helper::witness) {
      if (found.processes.empty()) {
        found.first_end = process.end_descriptor();
      }
      found.processes.push_back(cat(printable(process.name()), "[", process.pid(), "]"));
    }
  };
  m_spare.lend([&] {
    try {
      found.is_complete = for_each(take);
    } catch (const Error& error) {
      found.trouble = error.what();
    }
  });
  return found;
}

std::unique_ptr<ProcessTree> own_descendants() {
  if (os::adopt_orphans()) {
    return std::make_unique<ChildTree>();
  }
  return std::make_unique<MarkedTree>(os::Process::self(), MarkedTree::Root::spared);
}

} // namespace dlock
