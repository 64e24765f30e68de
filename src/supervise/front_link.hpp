#pragma once

#include "os/deadline.hpp"
#include "os/signals.hpp"
#include "supervise/run_result.hpp"

#include <functional>

namespace dlock {

// The guardian's end of its socket to the front: signals come in, one result goes out.
// As an Interrupter, it ends a wait when the front dies or gets a signal that would kill it.
class FrontLink final : public Interrupter {
public:
  FrontLink(os::Fd socket, const os::InheritedSignals& inherited, os::SignalReader& own_signals);

  static void relay(int socket, os::Signal signal);

  int fd() const override { return m_socket.get(); }
  bool interrupts() override;
  void idle() override;

  // `work` is done once, while the store is first waited for.
  void when_idle(std::function<void()> work) { m_idle_work = std::move(work); }

  // The next relayed signal.
  std::optional<os::Signal> next_signal();
  bool front_died() const { return m_front_died; }

  // Leaves the caller's session, then throws Interrupted if a signal got here first.
  void detach();

  // The signal that interrupted the wait; SIGKILL stands for the front's death.
  int interruption() const { return m_interruption; }

  // Only the first result counts. Returns false if it was the first and the front is dead.
  bool deliver(const RunResult& result);

  const os::InheritedSignals& inherited() const { return m_inherited; }
  os::SignalReader& own_signals() { return m_own_signals; }

private:
  void consider(int signal);

  os::Fd m_socket;
  const os::InheritedSignals& m_inherited;
  os::SignalReader& m_own_signals;
  std::function<void()> m_idle_work;
  int m_interruption = 0;
  bool m_front_died = false;
};

} // namespace dlock
