#include "backend/redis/client/connection.hpp"

#include "backend/redis/client/errors.hpp"

#include <utility>

namespace dlock::redis {

void Connection::log_in(const Login& login) {
  if (login.user) {
    m_greetings.push_back({"AUTH", *login.user, login.password ? login.password() : ""});
  } else if (login.password) {
    m_greetings.push_back({"AUTH", login.password()});
  }
  if (login.database != 0) {
    m_greetings.push_back({"SELECT", cat(login.database)});
  }
}

std::vector<Reply> Connection::pipeline(const std::vector<Command>& commands,
                                        const Deadline& deadline, size_t limit) {
  const std::vector<Strings> greetings = std::exchange(m_greetings, {});
  std::string plain;
  for (const Strings& greeting : greetings) {
    append_command(plain, {greeting.begin(), greeting.end()});
  }
  for (const Command& command : commands) {
    append_command(plain, command);
  }
  std::vector<Reply> replies;
  std::optional<Error> failure;
  try {
    if (!std::exchange(m_in_step, false)) {
      throw Error(Fault::transient, "an earlier request went unanswered");
    }
    m_stream.queue(std::move(plain));
    // Reads on after a refused login, so that the server has run all of it before it is undone.
    while (replies.size() < greetings.size() + commands.size()) {
      if (auto reply = m_reader.next(limit); !reply) {
        m_reader.feed(m_stream.receive(deadline));
      } else {
        replies.push_back(std::move(*reply));
      }
    }
  } catch (const Error& error) {
    failure = connection_error(m_address, error);
  }
  for (size_t i = 0; i < std::min(greetings.size(), replies.size()); ++i) {
    if (replies[i].is_error()) {
      throw login_error(m_address, greetings[i].front(), replies[i].text);
    }
  }
  // A server that hangs up often says why first.
  if (failure) {
    throw !replies.empty() && replies.back().is_error()
        ? reply_error(m_address, replies.back().text)
        : *failure;
  }
  m_in_step = true;
  replies.erase(replies.begin(), replies.begin() + std::ssize(greetings));
  return replies;
}

Reply Connection::call(const Command& command, const Deadline& deadline, size_t limit) {
  return std::move(pipeline({command}, deadline, limit).front());
}

std::vector<Reply> Connection::take_messages() {
  m_reader.feed(m_stream.receive_if_there().value_or(""));
  std::vector<Reply> messages;
  while (auto message = m_reader.next(k_small_reply)) {
    messages.push_back(std::move(*message));
  }
  return messages;
}

} // namespace dlock::redis
