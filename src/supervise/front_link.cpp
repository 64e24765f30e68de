#include "supervise/front_link.hpp"

#include <unistd.h>

#include <array>
#include <utility>

namespace dlock {

FrontLink::FrontLink(os::Fd socket, const os::InheritedSignals& inherited,
                     os::SignalReader& own_signals)
    : m_socket(std::move(socket)), m_inherited(inherited), m_own_signals(own_signals) {}

void FrontLink::relay(int socket, os::Signal signal) {
  const std::array message{static_cast<char>(signal.number), signal.from_terminal ? 't' : '-'};
  os::send_message(socket, {message.data(), message.size()});
}

std::optional<os::Signal> FrontLink::next_signal() {
  const auto message = m_socket ? os::receive_message(fd()) : std::nullopt;
  if (!message) {
    return std::nullopt;
  }
  if (message->empty()) {
    m_front_died = true;
    m_socket.close();
    return std::nullopt;
  }
  return os::Signal{message->front(), message->back() == 't'};
}

bool FrontLink::interrupts() {
  while (const auto signal = next_signal()) {
    consider(signal->number);
  }
  if (m_front_died) {
    consider(SIGKILL);
  }
  return m_interruption != 0;
}

void FrontLink::idle() {
  if (const auto work = std::exchange(m_idle_work, nullptr)) {
    work();
  }
}

void FrontLink::detach() {
  setsid();
  // Ctrl-C is not forwarded, so one from before the command existed must be seen here.
  while (const auto signal = m_own_signals.next()) {
    if (signal->from_terminal) {
      consider(signal->number);
    }
  }
  if (interrupts()) {
    throw Interrupted();
  }
}

void FrontLink::consider(int signal) {
  if (m_interruption == 0 && m_inherited.would_terminate(signal)) {
    m_interruption = signal;
  }
}

bool FrontLink::deliver(const RunResult& result) {
  const bool delivered = m_socket ? os::send_message(fd(), result.encode()) : !m_front_died;
  m_socket.close();
  m_front_died = false;
  return delivered;
}

} // namespace dlock
