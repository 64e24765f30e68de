#pragma once

#include "os/lineage.hpp"
#include "supervise/tree/process_tree.hpp"

namespace dlock {

// Processes that are not this one's to adopt, such as those of a shell that holds a lock. They are
// known by their parents while those live, and by a mark that they inherit.
class MarkedTree final : public ProcessTree {
public:
  enum class Root {
    member,  // it is part of the job, with all its children
    spared,  // the job is what it starts from now on
    launcher // the same, and it is about to start something
  };

  // Throws if the root cannot be marked.
  MarkedTree(const os::Process& root, Root role);

  // The processes that `other` has now, and what they start.
  explicit MarkedTree(ProcessTree& other);

  // Throws unless the root has the mark, which a dlock beside this one may have overwritten.
  void mark_root();
  // What a root that is no member starts from now on is no part of the job.
  void spare_what_root_starts();
  // For when the job is over.
  void unmark_root();

  bool includes_root() const { return m_role == Root::member; }

  Census kill(Scope scope) override;
  bool adopts_orphans() const override { return false; }
  bool for_each(const os::ProcessVisit& visit) override;

private:
  using Met = std::set<pid_t>;

  pid_t session() override { return m_session; }
  void before_signal() override { spare_what_root_starts(); }
  void adopt(const os::Process& process);
  bool enter(const os::Process& process, Met& met);
  bool search(os::Walk& walk, const Met& met, Met& strangers);

  os::Lineage m_lineage;
  os::ProcessId m_root;
  Root m_role = Root::spared;
  pid_t m_session = 0;
  bool m_follows_root = false;
  Strings m_outputs;               // the root's stdout and stderr
  std::set<os::ProcessId> m_older; // what a spared root had before
  std::set<os::ProcessId> m_known;
  std::set<os::ProcessId> m_zombies;
};

} // namespace dlock
