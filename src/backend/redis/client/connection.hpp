#pragma once

#include "backend/redis/client/protocol.hpp"
#include "backend/redis/client/settings.hpp"
#include "net/stream.hpp"

namespace dlock::redis {

constexpr size_t k_small_reply = size_t{256} * 1024;
constexpr size_t k_large_reply = size_t{64} * 1024 * 1024;

constexpr net::Schemes k_schemes{"redis://", "rediss://"};

// One connection. After any exception it is out of step, and refuses further commands.
class Connection {
public:
  Connection(net::Address address, net::Stream stream)
      : m_address(std::move(address)), m_stream(std::move(stream)) {}

  // The login travels with the first commands, and so costs no round trip.
  void log_in(const Login& login);

  const net::Address& address() const { return m_address; }
  int fd() const { return m_stream.fd(); }
  bool was_closed() const { return m_stream.was_closed(); }

  // Sends the commands together. Error replies are returned; a refused login is thrown.
  std::vector<Reply> pipeline(const std::vector<Command>& commands, const Deadline& deadline,
                              size_t limit = k_small_reply);
  Reply call(const Command& command, const Deadline& deadline, size_t limit = k_small_reply);

  // The messages that have arrived for a subscriber, without waiting for more.
  std::vector<Reply> take_messages();

private:
  net::Address m_address;
  net::Stream m_stream;
  bool m_in_step = true;
  std::vector<Strings> m_greetings;
  ReplyReader m_reader;
};

} // namespace dlock::redis
