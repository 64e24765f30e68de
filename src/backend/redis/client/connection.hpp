#pragma once

#include "backend/redis/client/protocol.hpp"
#include "backend/redis/client/settings.hpp"
#include "base/error.hpp"
#include "net/tls.hpp"

#include <array>

namespace dlock::redis {

constexpr size_t k_small_reply = size_t{256} * 1024;
constexpr size_t k_large_reply = size_t{64} * 1024 * 1024;

// What the connections of one process have seen of any server.
struct Contact {
  bool is_answered = false;
  bool was_closed = false;
};

// One connection. After any exception it is out of step, and refuses further commands.
class Connection {
public:
  Connection(net::Address address, os::Fd socket, std::optional<net::TlsSession> tls,
             Contact& contact);

  // The login travels with the first commands, and so costs no round trip.
  void log_in(const Login& login);

  const net::Address& address() const { return m_address; }
  int fd() const { return m_socket.get(); }
  bool was_closed() const { return m_was_closed; }

  // Sends the commands together. Error replies are returned; a refused login is thrown.
  std::vector<Reply> pipeline(const std::vector<Command>& commands, const Deadline& deadline,
                              size_t limit = k_small_reply);
  Reply call(const Command& command, const Deadline& deadline, size_t limit = k_small_reply);

  // The messages that have arrived for a subscriber, without waiting for more.
  std::vector<Reply> take_messages();

  // Completes the TLS handshake, if there is one.
  void secure(const Deadline& deadline);
  bool lacks_issuer() const { return m_tls && m_tls->lacks_issuer(); }

private:
  using Block = std::array<char, 16384>;

  void exchange(const Deadline& deadline);
  void send_some();
  bool receive_some();

  net::Address m_address;
  os::Fd m_socket;
  std::optional<net::TlsSession> m_tls;
  Contact* m_contact;
  bool m_was_closed = false;
  bool m_secured = false;
  bool m_in_step = true;
  std::vector<Strings> m_greetings;
  std::string m_output;
  ReplyReader m_reader;
  std::unique_ptr<Block> m_block{new Block}; // on the stack, every page of it would be touched
};

} // namespace dlock::redis
