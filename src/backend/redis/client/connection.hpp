#pragma once

#include "backend/redis/client/protocol.hpp"
#include "backend/redis/client/settings.hpp"
#include "base/error.hpp"
#include "net/tls.hpp"

namespace dlock::redis {

constexpr size_t k_small_reply = size_t{256} * 1024;
constexpr size_t k_large_reply = size_t{64} * 1024 * 1024;

// One connection. After any exception it is out of step, and refuses further commands.
class Connection {
public:
  // The login travels with the first commands, and so costs no round trip.
  Connection(net::Address address, os::Fd socket, std::optional<net::TlsSession> tls,
             const Login& login);

  const net::Address& address() const { return m_address; }
  int fd() const { return m_socket.get(); }

  // Sends the commands together. Error replies are returned; a refused login is thrown.
  std::vector<Reply> pipeline(const std::vector<Command>& commands, const Deadline& deadline,
                              size_t limit = k_small_reply);
  Reply call(const Command& command, const Deadline& deadline, size_t limit = k_small_reply);

  // Sends both, but waits for the second's reply only if `needs_second` says so of the first's.
  Reply call_either(const Command& first, const Command& second, bool (*needs_second)(const Reply&),
                    const Deadline& deadline);

  // The messages that have arrived for a subscriber, without waiting for more.
  std::vector<Reply> take_messages();

  // Completes the TLS handshake, if there is one.
  void secure(const Deadline& deadline);
  bool lacks_issuer() const { return m_tls && m_tls->lacks_issuer(); }

private:
  std::vector<Reply> converse(const std::vector<Command>& commands, size_t wanted,
                              const Deadline& deadline, size_t limit);
  void exchange(const Deadline& deadline);
  void send_some();
  bool receive_some();

  net::Address m_address;
  os::Fd m_socket;
  std::optional<net::TlsSession> m_tls;
  bool m_secured = false;
  bool m_in_step = true;
  std::vector<Strings> m_greetings;
  size_t m_unwanted = 0; // replies still to come that nobody waits for
  std::string m_output;
  ReplyReader m_reader;
};

// Opens connections as the settings ask.
class Dialer {
public:
  explicit Dialer(const Settings& settings) : m_settings(settings) {}

  Connection dial(const net::Address& address, const Login& login, const Deadline& deadline);

private:
  Strings acceptable_names(const net::Address& address) const;

  const Settings& m_settings;
  std::optional<net::TlsContext> m_tls;
};

} // namespace dlock::redis
