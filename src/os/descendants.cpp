#include "os/descendants.hpp"

#include <unistd.h>

#include <utility>

namespace dlock::os {

Walk::Walk(ProcessFilter enter, ProcessVisit visit)
    : m_enter(std::move(enter)), m_visit(std::move(visit)) {}

void Walk::below(const Process& root) {
  list_children(root);
  follow_leads(root.pid());
}

void Walk::from(const Process& root) {
  take(root);
  follow_leads(root.pid());
}

void Walk::list_children(const Process& parent) {
  static const bool is_listed_by_kernel = access("/proc/thread-self/children", F_OK) == 0;
  if (!is_listed_by_kernel) {
    return look_up_children(parent.pid());
  }
  for (const int thread : parent.numbered_entries("task")) {
    const std::string list = parent.read(cat("task/", thread, "/children"));
    for (const std::string_view word : split(list, ' ')) {
      if (const auto pid = to_integer(word)) {
        m_leads.push_back({static_cast<pid_t>(*pid), parent.pid()});
      }
    }
  }
}

// For gVisor, and kernels built without CONFIG_PROC_CHILDREN. One reading of /proc serves all
// roots, or a job with many orphans could not be killed in time.
void Walk::look_up_children(pid_t parent) {
  if (m_by_parent.empty()) {
    for (const pid_t pid : all_pids()) {
      if (const auto process = Process::find(pid)) {
        m_by_parent[process->parent()].push_back(pid);
      }
    }
  }
  for (const pid_t pid : m_by_parent[parent]) {
    m_leads.push_back({pid, parent});
  }
}

void Walk::take(const Process& process) {
  if (!process.is_zombie() && m_enter(process)) {
    list_children(process);
    m_visit(process);
  }
}

void Walk::follow_leads(pid_t root) {
  for (; !m_leads.empty(); m_leads.pop_front()) {
    const Lead lead = m_leads.front();
    const auto process = Process::find(lead.pid);
    // Any other parent may mean that the PID has gone to a stranger since it was listed.
    if (process &&
        (process->is_hidden() || process->parent() == lead.parent || process->parent() == root)) {
      take(*process);
    }
  }
}

void walk_descendants(const Process& root, const ProcessFilter& enter, const ProcessVisit& visit) {
  Walk(enter, visit).below(root);
}

} // namespace dlock::os
