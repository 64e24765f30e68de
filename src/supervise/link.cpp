#include "supervise/link.hpp"

#include <utility>

namespace dlock {

bool Link::send(const Message& message) {
  FieldWriter fields("message");
  fields.add("kind", static_cast<int64_t>(message.kind))
      .add("signal", message.signal.number)
      .add("sender", message.signal.sender)
      .add("reached_group", message.signal.reached_group ? 1 : 0)
      .add("status", message.status);
  if (message.has_result()) {
    message.result.write(fields);
  }
  return os::send_message(fd(), fields.text());
}

std::optional<Message> Link::receive() {
  const auto text = m_socket ? os::receive_message(fd()) : std::nullopt;
  if (!text) {
    return std::nullopt;
  }
  if (text->empty()) {
    close();
    return Message{Message::Kind::hung_up};
  }
  const FieldReader fields(*text);
  const auto number = [&fields](const char* name) { return static_cast<int>(fields.number(name)); };
  Message message{static_cast<Message::Kind>(number("kind")),
                  {number("signal"), number("sender"), number("reached_group") != 0},
                  number("status")};
  message.result = message.has_result() ? RunResult::read(fields) : RunResult();
  if (message.kind == Message::Kind::result) {
    report(message.result);
  }
  return message;
}

bool Link::pass_on(const RunResult& result) {
  const bool is_sent = send({.kind = Message::Kind::result, .result = result});
  if (is_sent) {
    m_is_reported = m_is_reported || result.ends_run();
  } else if (!result.guardian_stays && result.outcome != Outcome::acquired) {
    report(result);
  }
  return is_sent;
}

void Link::report(const RunResult& result) {
  if (result.ends_run() && !std::exchange(m_is_reported, true) && m_plan.report) {
    m_plan.report(result);
  }
}

} // namespace dlock
