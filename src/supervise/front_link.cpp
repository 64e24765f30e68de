#include "supervise/front_link.hpp"

#include "os/children.hpp"

#include <utility>

namespace dlock {

namespace {

using Kind = Message::Kind;
using Effect = os::InheritedSignals::Effect;

} // namespace

std::optional<Message> FrontLink::next() {
  auto message = m_link.receive();
  m_has_died = m_has_died || (message && message->kind == Kind::hung_up);
  return message;
}

bool FrontLink::interrupts() {
  // A run that is suspended while it waits does not take the lock meanwhile.
  bool is_paused = false;
  do {
    while (const auto message = next()) {
      const int signal = message->signal.number;
      if (message->kind != Kind::signal) {
        is_paused = false;
      } else if (m_inherited.effect_of(signal) == Effect::stops) {
        m_backend.before_pause();
        m_was_paused = is_paused = m_link.send({Kind::suspend, {signal}});
      } else {
        consider(signal);
      }
    }
  } while (is_paused && os::wait_for(fd(), POLLIN, {}));
  if (m_has_died) {
    consider(SIGKILL);
  }
  return m_interruption != 0;
}

void FrontLink::detach() {
  if (!std::exchange(m_is_detached, true)) {
    os::leave_session();
  }
  // What went to the whole group is not relayed, so it must be seen here.
  while (const auto signal = m_own_signals.next()) {
    if (signal->reached_group) {
      consider(signal->number);
    }
  }
  if (interrupts()) {
    throw Interrupted();
  }
}

void FrontLink::consider(int signal) {
  if (m_interruption == 0 && m_inherited.effect_of(signal) == Effect::ends) {
    m_interruption = signal;
  }
}

void FrontLink::suspend(int signal) {
  m_is_suspended = true;
  // The front could not stop itself by this one without the risk of missing its SIGCONT.
  signal == SIGSTOP ? signal_front(signal)
                    : static_cast<void>(m_link.send({Kind::suspend, {signal}}));
}

void FrontLink::resume() {
  if (std::exchange(m_is_suspended, false)) {
    m_link.send({Kind::continued});
    signal_front(SIGCONT);
  }
}

void FrontLink::signal_front(int signal) const {
  if (getppid() == m_front) {
    kill(m_front, signal);
  }
}

bool FrontLink::deliver(const RunResult& result) {
  resume();
  return m_link.pass_on(result);
}

} // namespace dlock
