#pragma once

#include "os/process.hpp"

#include <deque>
#include <functional>
#include <map>

namespace dlock::os {

using ProcessFilter = std::function<bool(const Process&)>;
using ProcessVisit = std::function<void(const Process&)>;

// Goes through live processes, parents first. `enter` says whether to take in a process and its own
// descendants. `visit` may kill it, since its children have been listed by then.
// A walk can miss a process that is born or adopted after it began.
class Walk {
public:
  Walk(ProcessFilter enter, ProcessVisit visit);

  void below(const Process& root);
  // The same, from the root itself on.
  void from(const Process& root);

private:
  struct Lead {
    pid_t pid;
    pid_t parent;
  };

  void list_children(const Process& parent);
  void look_up_children(pid_t parent);
  void take(const Process& process);
  void follow_leads(pid_t root);

  ProcessFilter m_enter;
  ProcessVisit m_visit;
  std::deque<Lead> m_leads;
  std::map<pid_t, std::vector<pid_t>> m_by_parent;
};

void walk_descendants(const Process& root, const ProcessFilter& enter, const ProcessVisit& visit);

} // namespace dlock::os
