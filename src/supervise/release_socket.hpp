#pragma once

#include "os/descriptor.hpp"
#include "supervise/run_result.hpp"

#include <poll.h>
#include <sys/types.h>

namespace dlock {

// How `dlock release` reaches the deputy of a handle: a local socket named after its owner.
class ReleaseSocket {
public:
  // It serves this user, root and `shells_user`.
  ReleaseSocket(const std::string& owner, uid_t shells_user);

  // Readable when next_status() may have something.
  std::vector<pollfd> events() const;

  // The block's exit status, from a new request. Never blocks.
  std::optional<int> next_status();
  bool is_awaited() const { return !m_waiting.empty(); }
  bool was_asked() const { return m_was_asked; }

  // To all who wait: the result, or that it is yet to come, which must be said every second or so.
  void answer(const RunResult& result);
  void reassure() const;

  // Nothing if the handle has no deputy here. Throws if that does not answer.
  static std::optional<RunResult> ask(const std::string& owner, int exit_status);

private:
  os::Fd m_listener;
  uid_t m_shells_user;
  std::vector<os::Fd> m_callers; // whose request is yet to arrive
  std::vector<os::Fd> m_waiting;
  bool m_was_asked = false;
};

} // namespace dlock
