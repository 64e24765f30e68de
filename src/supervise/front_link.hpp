#pragma once

#include "os/deadline.hpp"
#include "supervise/link.hpp"

#include <unistd.h>

namespace dlock {

// The guardian's dealings with the front. As an Interrupter, it ends a wait for the lock when the
// front dies or gets a signal that would kill it.
class FrontLink final : public Interrupter {
public:
  FrontLink(Link& link, const os::InheritedSignals& inherited, pid_t front, Backend& backend)
      : m_link(link), m_inherited(inherited), m_front(front), m_backend(backend) {}

  int fd() const override { return m_link.fd(); }
  bool interrupts() override;

  // Leaves the caller's session, then throws Interrupted if a signal got here first.
  void detach();

  // The signal that interrupted the wait; SIGKILL stands for the front's death.
  int interruption() const { return m_interruption; }

  // Readable when next() or own_signals() may have something.
  std::vector<pollfd> events() const {
    return {{fd(), POLLIN, 0}, {m_own_signals.fd(), POLLIN, 0}};
  }
  std::optional<Message> next();
  os::SignalReader& own_signals() { return m_own_signals; }
  bool was_paused() const { return m_was_paused; } // while it waited for the lock
  bool has_died() const { return m_has_died; }

  void announce_start(const std::string& member) {
    m_link.send({.kind = Message::Kind::started, .result = {.member = member}});
  }

  // Has the front stop and go on with the command, so that the caller sees what it would without
  // us.
  void suspend(int signal);
  void resume();

  // False if the front is dead.
  bool deliver(const RunResult& result);

  pid_t pid() const { return m_front; }
  const os::InheritedSignals& inherited() const { return m_inherited; }

private:
  void consider(int signal);
  void signal_front(int signal) const;

  Link& m_link;
  const os::InheritedSignals& m_inherited;
  pid_t m_front;
  Backend& m_backend;
  os::SignalReader m_own_signals;
  int m_interruption = 0;
  bool m_was_paused = false;
  bool m_has_died = false;
  bool m_is_detached = false;
  bool m_is_suspended = false;
};

} // namespace dlock
