#pragma once

#include "os/descendants.hpp"
#include "supervise/helpers.hpp"
#include "supervise/stop_policy.hpp"

#include <memory>

namespace dlock {

// What one look at a tree has found.
struct Census {
  Strings processes; // "sleep[123]"
  bool is_complete = false;
  std::string trouble; // why the look failed, if it did
  os::Fd first_end;    // readable once the first of them has ended, where the kernel can tell

  // Proof that nothing is left.
  bool is_empty() const { return processes.empty() && is_complete; }

  // "a[1], b[2], c[3] and 4 more"
  std::string summary() const;
};

// The processes of a job. No call throws, or waits for a process.
class ProcessTree {
public:
  virtual ~ProcessTree() = default;

  virtual Census census(Scope scope);
  // The signal, and CONT so that stopped processes can act on it, to all but those that have had
  // one.
  virtual Census terminate(Scope scope, int signal, const os::ProcessFilter& has_had_signal);
  virtual Census kill(Scope scope);

  // If not, a forked copy finds the same processes, even once this process is gone.
  virtual bool adopts_orphans() const = 0;

  // In a forked child: the tree of what that starts, or null if this copy will do.
  virtual std::unique_ptr<ProcessTree> for_child();

  // Calls `visit` for every live process. Returns whether it can vouch that there is no other.
  virtual bool for_each(const os::ProcessVisit& visit) = 0;

protected:
  // The caller's, in /proc's numbers.
  virtual pid_t session() = 0;
  virtual void before_signal() {}

private:
  Census look(Scope scope, const std::function<void(const os::Process&, Helper)>& act);

  os::SpareDescriptors m_spare;
  Instant m_kill_keepers_at = k_never;
};

// What this process starts from now on.
std::unique_ptr<ProcessTree> own_descendants();

} // namespace dlock
