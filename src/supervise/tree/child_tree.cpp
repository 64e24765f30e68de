#include "supervise/tree/child_tree.hpp"

#include "base/error.hpp"
#include "os/children.hpp"

namespace dlock {

ChildTree::ChildTree() {
  if (m_local_session < 0) {
    throw system_error("getsid");
  }
  if (os::look_at_children() == os::Children::none) {
    return;
  }
  m_earlier_mark.emplace();
  const auto note = [this](const os::Process& process) {
    m_earlier.insert(process.id());
    m_earlier_mark->mark(process);
    return true;
  };
  os::walk_descendants(os::Process::self(), note, [](const os::Process&) {});
}

bool ChildTree::for_each(const os::ProcessVisit& visit) {
  if (os::look_at_children() == os::Children::none) {
    return true;
  }
  std::set<os::ProcessId> met;
  const auto is_the_jobs = [this](const os::Process& process) {
    return !m_earlier.contains(process.id()) &&
           !(m_earlier_mark && m_earlier_mark->includes(process.pid()) == true);
  };
  const auto visit_once = [&](const os::Process& process) {
    if (met.insert(process.id()).second) {
      visit(process);
    }
  };
  // A walk misses a process whose parent dies under it. The next walk finds it, or that death
  // shows.
  const os::Process self = os::Process::self();
  os::walk_descendants(self, is_the_jobs, visit_once);
  os::walk_descendants(self, is_the_jobs, visit_once);
  const os::Children children = os::look_at_children();
  return children == os::Children::none ||
         (children == os::Children::alive && (!met.empty() || m_earlier_mark));
}

pid_t ChildTree::session() {
  if (!m_session && !os::has_own_proc()) {
    const auto front = os::Process::find(os::Process::self().parent());
    m_session = front ? front->session() : 0;
  }
  return m_session.value_or(m_local_session);
}

} // namespace dlock
