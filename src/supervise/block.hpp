#pragma once

#include "supervise/run_result.hpp"
#include "supervise/tree/marked_tree.hpp"

namespace dlock {

// A stretch of a shell script that runs under a lock.
class Block {
public:
  enum class Kind {
    script,  // until `release`, or the shell's end
    function // the shell only waits for a child, which is the job
  };

  // Throws if the shell's processes could not all be found.
  Block(Kind kind, const os::Process& shell);

  bool is_function() const { return m_role == MarkedTree::Root::launcher; }
  bool spares_shell() const { return m_role != MarkedTree::Root::member; }
  uid_t user() const { return m_user; }
  MarkedTree& tree() { return m_tree; }

  // Readable once the shell has ended; -1 where has_ended() must be asked by next_look().
  int end_fd() const { return m_end.get(); }
  Instant next_look() const { return m_end ? k_never : now() + 200ms; }
  bool has_ended() const;

  // Whoever captures our stderr would wait for its end, so a pipe is let go, and the shell's own is
  // borrowed when there is something to say.
  void let_go_of_caller();
  void borrow_stderr();

  // Once the job is gone. `stopped` is its result, if it was not left to finish.
  void finish(const std::optional<RunResult>& stopped);

private:
  os::ProcessId m_shell;
  uid_t m_user;
  MarkedTree::Root m_role;
  os::Fd m_end;
  MarkedTree m_tree;
  bool m_lacks_stderr = false;
};

} // namespace dlock
