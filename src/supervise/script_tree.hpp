#pragma once

#include "base/text.hpp"
#include "os/lineage.hpp"
#include "os/process_tree.hpp"

#include <map>

namespace dlock {

// The processes of a shell that holds a lock. They are not our children, so they are known by their
// parents while those live, and by a mark that they inherit from the shell.
class ScriptTree {
public:
  // A spared shell is not part of the tree, nor are the children that it had before.
  ScriptTree(os::Process shell, bool spares_shell);
  ScriptTree(const ScriptTree&) = delete;
  ScriptTree& operator=(const ScriptTree&) = delete;
  ~ScriptTree() { leave_shell(); }

  void mark_shell();
  // What the shell starts from now on is no part of the job.
  void leave_shell();
  bool is_marked() const { return m_lineage.has_value(); }

  const os::Process& shell() const { return m_shell; }
  bool spares_shell() const { return m_spares_shell; }

  void refresh();
  // Also finds orphans.
  void search();
  void exempt(pid_t pid);

  void terminate();
  void kill();

  // Keeps only what the shell has started under the lock and is still in its session.
  void keep_leftovers();

  Strings census() const;

private:
  void add_descendants(const os::Process& root, int64_t born_since);
  void add(pid_t pid);

  os::Process m_shell;
  bool m_spares_shell;
  std::optional<os::Lineage> m_lineage;
  int64_t m_since;
  bool m_follows_shell = true;
  pid_t m_exempt = 0;
  std::map<pid_t, os::Process> m_known;
};

// The shell that a handle is for: the parent, or the shell above a $(...) that is about to end.
os::Process calling_shell();

// The shell whose own $(...) runs this process.
os::Process capturing_shell();

bool is_interactive_shell(const os::Process& process);

} // namespace dlock
