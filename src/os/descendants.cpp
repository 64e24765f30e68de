#include "os/descendants.hpp"

#include <unistd.h>

#include <deque>
#include <map>

namespace dlock::os {

namespace {

class Walk {
public:
  explicit Walk(const Process& root) : m_root(root.pid()) {}

  void list_children(const Process& parent) {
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

  void take(const Process& process, const ProcessFilter& enter, const ProcessVisit& visit) {
    if (!process.is_zombie() && enter(process)) {
      list_children(process);
      visit(process);
    }
  }

  void follow_leads(const ProcessFilter& enter, const ProcessVisit& visit) {
    for (; !m_leads.empty(); m_leads.pop_front()) {
      const Lead lead = m_leads.front();
      const auto process = Process::find(lead.pid);
      // Any other parent may mean that the PID has gone to a stranger since it was listed.
      if (process && (process->is_hidden() || process->parent() == lead.parent ||
                      process->parent() == m_root)) {
        take(*process, enter, visit);
      }
    }
  }

private:
  struct Lead {
    pid_t pid;
    pid_t parent;
  };

  // For gVisor, and kernels built without CONFIG_PROC_CHILDREN.
  void look_up_children(pid_t parent) {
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

  pid_t m_root;
  std::deque<Lead> m_leads;
  std::map<pid_t, std::vector<pid_t>> m_by_parent;
};

} // namespace

void walk_descendants(const Process& root, const ProcessFilter& enter, const ProcessVisit& visit) {
  Walk walk(root);
  walk.list_children(root);
  walk.follow_leads(enter, visit);
}

void walk_tree(const Process& root, const ProcessFilter& enter, const ProcessVisit& visit) {
  Walk walk(root);
  walk.take(root, enter, visit);
  walk.follow_leads(enter, visit);
}

} // namespace dlock::os
