#pragma once

#include "supervise/tree/process_tree.hpp"

namespace dlock {

// For a front that is PID 1 and has no /proc: every other process of its namespace, none of which
// could outlive it. The job is gone once there is no child left.
class NamespaceTree final : public ProcessTree {
public:
  // Not beside other processes, which could not be told from the job.
  static bool is_needed_and_safe();

  // Throws unless this process is PID 1.
  NamespaceTree();

  Census census(Scope scope) override;
  Census terminate(Scope scope, int signal, const os::ProcessFilter& has_had_signal) override;
  Census kill(Scope scope) override;

  bool adopts_orphans() const override { return true; }
  std::unique_ptr<ProcessTree> for_child() override;
  bool for_each(const os::ProcessVisit& /*visit*/) override { return false; }

private:
  pid_t session() override { return 0; }
};

} // namespace dlock
