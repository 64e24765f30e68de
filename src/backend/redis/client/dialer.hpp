#pragma once

#include "backend/redis/client/connection.hpp"

namespace dlock::redis {

// Opens connections as the settings ask, each with the credentials as they are then.
class Dialer {
public:
  explicit Dialer(const Settings& settings)
      : m_settings(settings), m_connector(settings.tls, k_schemes, settings.family) {}

  Connection dial(const net::Address& address, Login login, const Deadline& deadline);

private:
  Connection open(const net::Address& address, const Deadline& deadline);
  void check_scheme(const net::Address& address, const Deadline& deadline) const;
  Strings acceptable_names(const net::Address& address) const;

  const Settings& m_settings;
  net::Connector m_connector;
  bool m_has_checked_scheme = false;
};

} // namespace dlock::redis
