#include "supervise/tree/marked_tree.hpp"

#include "base/error.hpp"
#include "base/log.hpp"
#include "os/shell.hpp"

#include <unistd.h>

#include <utility>

namespace dlock {

namespace {

// For processes that keep being born, or dying, under the look.
constexpr int k_most_rounds = 20;

} // namespace

MarkedTree::MarkedTree(const os::Process& root, Root role)
    : m_root(root.id()), m_role(role), m_session(root.session()), m_follows_root(true) {
  if (role != Root::member) {
    const auto note = [this](const os::Process& child) {
      m_older.insert(child.id());
      return false;
    };
    os::walk_descendants(root, note, nullptr);
  } else {
    m_outputs = {root.link_target("fd/1"), root.link_target("fd/2")};
  }
  mark_root();
}

MarkedTree::MarkedTree(ProcessTree& other) {
  for (int round = 0; round < k_most_rounds; ++round) {
    const size_t before = m_known.size();
    if (other.for_each([this](const os::Process& process) { adopt(process); }) &&
        m_known.size() == before) {
      break;
    }
  }
}

void MarkedTree::mark_root() {
  const auto root = os::Process::find(m_root);
  if (root && !m_lineage.mark(*root)) {
    throw Error(Fault::usage,
                cat("cannot follow the orphans of ", printable(root->name()), "[", root->pid(),
                    "], ",
                    root->user() != geteuid()
                        ? "which is another user's; run dlock as that user"
                        : "since none of ulimit -x, -m, -f and -d is unlimited and free; lift one",
                    ", or wrap the script with dlock --name NAME -- SCRIPT"));
  }
}

void MarkedTree::unmark_root() try {
  if (const auto root =
          std::exchange(m_follows_root, false) ? os::Process::find(m_root) : std::nullopt) {
    m_lineage.unmark(*root);
  }
} catch (const Error& error) {
  log::detail(cat("cannot take the mark off the shell: ", error.what()));
}

void MarkedTree::spare_what_root_starts() {
  if (m_role != Root::member) {
    unmark_root();
  }
}

Census MarkedTree::kill(Scope scope) {
  // A launcher that has yet to start the job is kept from it.
  Census found = ProcessTree::kill(scope);
  if (m_role == Root::launcher && m_follows_root && found.trouble.empty()) {
    m_role = Root::member;
    found = ProcessTree::kill(scope);
  }
  return found;
}

bool MarkedTree::for_each(const os::ProcessVisit& visit) {
  Met met;
  const auto enters = [&](const os::Process& process) { return enter(process, met); };
  const auto visit_member = [&visit](const os::Process& process) {
    // Helpers are nobody's to wait for here, since this run's own are among them.
    if (const Helper helper = helper_kind(process);
        helper == Helper::none || helper == Helper::witness) {
      visit(process);
    }
  };
  os::Walk walk(enters, visit_member);
  // The root first, so that a script does not go on to its next command.
  const auto root = m_root.pid != 0 ? os::Process::find(m_root) : std::nullopt;
  if (root && m_role == Root::member) {
    walk.from(*root);
  } else if (root) {
    met.insert(root->pid());
    if (m_follows_root) {
      walk.below(*root);
    }
  }
  for (const os::ProcessId& id : std::set(m_known)) {
    if (const auto process = os::Process::find(id); !process || process->is_hidden()) {
      m_known.erase(id);
    } else if (met.contains(id.pid) || m_lineage.includes(id.pid) == true) {
      walk.from(*process);
    } else {
      // Without the mark, a child that it has forked since the walk began would be lost.
      os::Walk(enters, visit_member).from(*process);
    }
  }
  // Twice in a row, since PIDs may wrap around under one search.
  Met strangers;
  int clean_rounds = 0;
  for (int round = 0; round < k_most_rounds && clean_rounds < 2; ++round) {
    clean_rounds = search(walk, met, strangers) ? clean_rounds + 1 : 0;
  }
  return clean_rounds == 2 && !(root && m_role == Root::launcher && m_follows_root);
}

bool MarkedTree::enter(const os::Process& process, Met& met) {
  // A script's logger ends by itself, and its last words need it.
  if (m_older.contains(process.id()) || !met.insert(process.pid()).second ||
      os::only_logs(process, m_outputs)) {
    return false;
  }
  if (helper_kind(process) == Helper::release && process.parent() == m_root.pid) {
    spare_what_root_starts(); // a launcher's job has come and gone
  }
  adopt(process);
  return true;
}

// Marked, so that a child that it forks just before it dies is found too. One that cannot be marked
// is still known, and so are its children while it lives.
void MarkedTree::adopt(const os::Process& process) {
  if (helper_kind(process) == Helper::none && process.id() != m_root &&
      m_known.insert(process.id()).second) {
    m_lineage.mark(process);
  }
}

// /proc lists a line of processes that each fork and exit by at least one member. So nothing was
// missed unless a listed process was gone, or newly dead, by the time that it was looked at.
bool MarkedTree::search(os::Walk& walk, const Met& met, Met& strangers) {
  bool is_clean = true;
  const std::vector<pid_t> pids = os::all_pids();
  for (auto pid = pids.rbegin(); pid != pids.rend(); ++pid) {
    if (met.contains(*pid) || strangers.contains(*pid)) {
      continue;
    }
    const auto is_marked = m_lineage.includes(*pid);
    const auto process = is_marked == true ? os::Process::find(*pid) : std::nullopt;
    if (is_marked == false) {
      strangers.insert(*pid);
    } else if (process && process->is_zombie()) {
      is_clean = !m_zombies.insert(process->id()).second && is_clean;
    } else if (process && m_lineage.includes(*pid) == true) { // the PID is still that process's
      walk.from(*process);
    } else {
      is_clean = false;
    }
  }
  return is_clean;
}

} // namespace dlock
