#pragma once

#include "os/descriptor.hpp"
#include "supervise/run_result.hpp"

#include <sys/types.h>

namespace dlock {

// How `dlock release` reaches the guardian of a handle: an abstract socket named after its owner.
class ReleaseSocket {
public:
  struct Request {
    os::Fd peer;
    pid_t pid = 0;
    int exit_status = 0;

    void answer(const RunResult& result) const;
  };

  explicit ReleaseSocket(const std::string& owner);

  // Readable when next() may have something.
  int fd() const { return m_caller ? m_caller->peer.get() : m_listener.get(); }

  // A request from this user or root. Never blocks.
  std::optional<Request> next();

  // Nothing if the handle has no guardian here.
  static std::optional<RunResult> ask(const std::string& owner, int exit_status);

private:
  os::Fd m_listener;
  std::optional<Request> m_caller;
};

} // namespace dlock
