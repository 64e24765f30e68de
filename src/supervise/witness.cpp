#include "supervise/witness.hpp"

#include "base/text.hpp"
#include "os/deadline.hpp"
#include "supervise/titles.hpp"

#include <unistd.h>

namespace dlock {

namespace {

constexpr Duration k_patience = 5s;
constexpr Duration k_look = 20ms;

void answer_questions(const os::Fd& front) {
  while (os::wait_for(front.get(), POLLIN, {})) {
    const auto signal = to_integer(os::receive_message(front.get()).value_or(""));
    if (!signal) {
      return;
    }
    os::send_message(front.get(), cat(os::take_pending(static_cast<int>(*signal)).value_or(-1)));
  }
}

} // namespace

Witness::Witness(std::span<char*> argv, int not_for_it) {
  std::pair<os::Fd, os::Fd> ends = os::socket_pair();
  m_child.emplace(k_witness_title, argv, [&] {
    ends.first.close();
    close(not_for_it);
    close(STDERR_FILENO);
    answer_questions(ends.second);
  });
  m_socket = std::move(ends.first);
}

bool Witness::has_seen(const os::Signal& signal) {
  if (!m_socket || !os::send_message(m_socket.get(), cat(signal.number))) {
    return false;
  }
  for (const Deadline deadline{now() + k_patience};
       !os::wait_for(m_socket.get(), POLLIN, deadline.within(k_look));) {
    if (deadline.passed()) {
      m_socket.close(); // its answers would be out of step
      return false;
    }
    // A SIGSTOP to the group may have been undone for the front alone.
    os::continue_if_stopped(m_child->pid());
  }
  return os::receive_message(m_socket.get()) == cat(signal.sender);
}

} // namespace dlock
