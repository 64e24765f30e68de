#include "backend/redis/client/connection.hpp"

#include "backend/redis/client/errors.hpp"

#include <cerrno>
#include <utility>

namespace dlock::redis {

Connection::Connection(net::Address address, os::Fd socket, std::optional<net::TlsSession> tls,
                       Contact& contact)
    : m_address(std::move(address)), m_socket(std::move(socket)), m_tls(std::move(tls)),
      m_contact(&contact) {}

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
    if (m_tls && !plain.empty()) {
      m_tls->encrypt(plain);
      plain = m_tls->take_output();
    }
    m_output = m_output.empty() ? std::move(plain) : m_output + plain;
    // Reads on after a refused login, so that the server has run all of it before it is undone.
    while (replies.size() < greetings.size() + commands.size()) {
      if (auto reply = m_reader.next(limit); !reply) {
        exchange(deadline);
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
  receive_some();
  std::vector<Reply> messages;
  while (auto message = m_reader.next(k_small_reply)) {
    messages.push_back(std::move(*message));
  }
  return messages;
}

void Connection::secure(const Deadline& deadline) {
  while (m_tls && !m_secured) {
    m_secured = m_tls->advance_handshake();
    m_output += m_tls->take_output();
    if (!m_secured) {
      exchange(deadline);
    }
  }
}

// Sends what is pending until something has arrived.
void Connection::exchange(const Deadline& deadline) {
  do {
    send_some();
    const short events = m_output.empty() ? POLLIN : POLLIN | POLLOUT;
    if (deadline.passed() || !os::wait_for(fd(), events, deadline)) {
      throw Error(Fault::transient, "no answer in time");
    }
  } while (!receive_some());
}

void Connection::send_some() {
  if (m_output.empty()) {
    return;
  }
  const ssize_t sent = send(fd(), m_output.data(), m_output.size(), MSG_NOSIGNAL);
  if (sent >= 0) {
    m_output.erase(0, static_cast<size_t>(sent));
  } else if (errno != EAGAIN) {
    m_output.clear(); // reading tells more of why
  }
}

bool Connection::receive_some() {
  Block& block = *m_block;
  const ssize_t size = recv(fd(), block.data(), block.size(), 0);
  if (size < 0 && errno == EAGAIN) {
    return false;
  }
  if (size <= 0) {
    m_was_closed = m_contact->was_closed = true;
    throw Error(Fault::transient, "it closed the connection");
  }
  const std::string_view bytes(block.data(), static_cast<size_t>(size));
  const bool is_first = !std::exchange(m_contact->is_answered, true);
  if (!m_tls) {
    if (is_first && bytes.starts_with("\x15\x03")) { // an alert
      throw port_speaks_tls();
    }
    m_reader.feed(bytes);
    return true;
  }
  m_tls->feed(bytes);
  if (m_secured) {
    m_reader.feed(m_tls->decrypt());
  }
  return true;
}

} // namespace dlock::redis
