#include "supervise/witness.hpp"

#include "base/text.hpp"
#include "os/deadline.hpp"
#include "supervise/helpers.hpp"

#include <unistd.h>

#include <utility>

namespace dlock {

namespace {

constexpr Duration k_patience = 5s;
constexpr Duration k_time_to_signal_all = 100ms;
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
  const bool has_it = sender_of(signal.number) == signal.sender;
  if (!has_it) {
    m_unseen.insert(signal.number);
    m_forget_at = now() + k_time_to_signal_all;
  }
  return has_it;
}

bool Witness::has_had(int signal) {
  return sender_of(signal).value_or(-1) >= 0;
}

void Witness::forget() {
  for (const int signal : std::exchange(m_unseen, {})) {
    sender_of(signal);
  }
}

// Takes the signal from it.
std::optional<int64_t> Witness::sender_of(int signal) {
  if (!m_socket || !os::send_message(m_socket.get(), cat(signal))) {
    return std::nullopt;
  }
  for (const Deadline deadline{now() + k_patience};
       !os::wait_for(m_socket.get(), POLLIN, deadline.within(k_look));) {
    if (deadline.passed()) {
      m_socket.close(); // its answers would be out of step
      return std::nullopt;
    }
    // A SIGSTOP to the group may have been undone for the front alone.
    os::continue_if_stopped(m_child->pid());
  }
  return to_integer(os::receive_message(m_socket.get()).value_or(""));
}

} // namespace dlock
