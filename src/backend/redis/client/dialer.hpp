#pragma once

#include "backend/redis/client/connection.hpp"

namespace dlock::redis {

// Opens connections as the settings ask, each with the credentials as they are then.
class Dialer {
public:
  explicit Dialer(const Settings& settings) : m_settings(settings) {}
  Dialer(const Dialer&) = delete;
  Dialer& operator=(const Dialer&) = delete;

  Connection dial(const net::Address& address, Login login, const Deadline& deadline);

private:
  Connection open(const net::Address& address, const Deadline& deadline);
  void check_scheme(const net::Address& address, const Deadline& deadline) const;
  Strings acceptable_names(const net::Address& address) const;

  const Settings& m_settings;
  std::optional<net::TlsContext> m_tls;
  Contact m_contact;
  std::optional<net::Address> m_first; // to accept a connection
  bool m_has_checked_scheme = false;
};

} // namespace dlock::redis
