#include "supervise/release_socket.hpp"

#include "os/local_socket.hpp"
#include "supervise/helpers.hpp"

#include <unistd.h>

#include <cstring>

namespace dlock {

namespace {

constexpr Duration k_longest_silence = 10s;
constexpr std::string_view k_not_yet = "waiting";
constexpr std::string_view k_result = "result";

bool is_trusted(const os::Fd& socket, uid_t other) {
  const uid_t peer = os::user_of_peer(socket);
  return peer == 0 || peer == geteuid() || peer == other;
}

RunResult read_answer(const std::string& answer) {
  if (const FieldReader fields(answer); fields.tag() == k_result) {
    return RunResult::read(fields);
  }
  // The guardian of a block that began under 0.1 sends a struct, which starts with the outcome.
  std::array<uint32_t, 2> head{};
  std::memcpy(head.data(), answer.data(), std::min(answer.size(), sizeof head));
  const auto outcome =
      head[0] < k_outcome_names.size() ? static_cast<Outcome>(head[0]) : Outcome::error;
  return {outcome, answer.substr(answer.rfind('\0') + 1), static_cast<Fault>(head[1])};
}

// Nothing if nobody whom we trust listens; empty if it hangs up.
std::optional<std::string> ask_once(const std::string& owner, int exit_status) {
  const os::Fd socket = os::connect_locally(owner);
  if (!socket || !is_trusted(socket, user_of(owner))) {
    return std::nullopt;
  }
  if (!os::send_message(socket.get(), cat(exit_status)) && errno != EPIPE && errno != ECONNRESET) {
    throw system_error("cannot reach the lock's guardian");
  }
  while (os::wait_for(socket.get(), POLLIN, {now() + k_longest_silence})) {
    if (auto answer = os::receive_message(socket.get()); answer && answer != k_not_yet) {
      return answer;
    }
  }
  throw Error(Fault::internal,
              cat("the lock's guardian has not answered for ", format_duration(k_longest_silence),
                  "; see whether a ", k_deputy_title, " or ", k_guardian_title,
                  " process is stopped"));
}

} // namespace

ReleaseSocket::ReleaseSocket(const std::string& owner, uid_t shells_user)
    : m_listener(os::listen_locally(owner)), m_shells_user(shells_user) {}

std::vector<pollfd> ReleaseSocket::events() const {
  std::vector<pollfd> events{{m_listener.get(), POLLIN, 0}};
  for (const os::Fd& caller : m_callers) {
    events.push_back({caller.get(), POLLIN, 0});
  }
  return events;
}

std::optional<int> ReleaseSocket::next_status() {
  if (os::Fd caller = os::accept_caller(m_listener); caller && is_trusted(caller, m_shells_user)) {
    m_callers.push_back(std::move(caller));
  }
  for (auto caller = m_callers.begin(); caller != m_callers.end(); ++caller) {
    if (const auto request = os::receive_message(caller->get())) {
      const auto status = to_integer(*request);
      if (status) {
        m_was_asked = true;
        m_waiting.push_back(std::move(*caller));
      }
      m_callers.erase(caller);
      return status ? std::optional(static_cast<int>(*status)) : std::nullopt;
    }
  }
  return std::nullopt;
}

void ReleaseSocket::answer(const RunResult& result) {
  FieldWriter fields(k_result);
  result.write(fields);
  for (const os::Fd& caller : std::exchange(m_waiting, {})) {
    os::send_message(caller.get(), fields.text());
  }
}

void ReleaseSocket::reassure() const {
  for (const os::Fd& caller : m_waiting) {
    os::send_message(caller.get(), k_not_yet);
  }
}

std::optional<RunResult> ReleaseSocket::ask(const std::string& owner, int exit_status) {
  auto answer = ask_once(owner, exit_status);
  if (answer == "") {
    answer = ask_once(owner, exit_status); // the deputy may have died, and the guardian taken over
  }
  return answer.value_or("").empty() ? std::nullopt : std::optional(read_answer(*answer));
}

} // namespace dlock
