#include "backend/redis/client/dialer.hpp"

#include "backend/redis/client/errors.hpp"

#include <utility>

namespace dlock::redis {

Connection Dialer::dial(const net::Address& address, Login login, const Deadline& deadline) {
  // A TLS port hangs up on plain text, and a plain one waits for the end of a handshake's "line".
  const net::Contact& contact = m_connector.contact();
  if (contact.first && !contact.is_answered && (m_settings.tls || contact.was_closed) &&
      !std::exchange(m_has_checked_scheme, true)) {
    check_scheme(*contact.first, deadline.share(4));
  }
  Connection connection = open(address, deadline);
  // As a password first, because the server logs the names of users that it refuses.
  if (login.user_may_be_password) {
    const Reply reply = connection.call({"AUTH", login.user.value_or("")}, deadline);
    if (!reply.is_error()) {
      login.user.reset();
    } else if (const Error error = login_error(address, "AUTH", reply.text); error.is_outage()) {
      throw Error(error);
    }
  }
  connection.log_in(login);
  return connection;
}

Connection Dialer::open(const net::Address& address, const Deadline& deadline) {
  m_connector.read_files();
  try {
    return {address, m_connector.open(address, acceptable_names(address), deadline)};
  } catch (const Error& error) {
    throw connection_error(address, error, m_settings.is_default && !m_connector.contact().first);
  }
}

// Throws if the port speaks the other protocol. Nothing secret is sent to find out.
void Dialer::check_scheme(const net::Address& address, const Deadline& deadline) const {
  const net::TlsOptions unverified{.verify = net::Verify::none};
  net::Connector other(m_settings.tls ? std::nullopt : std::optional(unverified), k_schemes,
                       m_settings.family);
  try {
    other.read_files();
    Connection connection(address, other.open(address, {address.host}, deadline));
    if (m_settings.tls) {
      connection.call({"PING"}, deadline);
    }
  } catch (const Error&) {
    return; // so it is no mistake that we could name
  }
  throw connection_error(
      address, m_settings.tls
                   ? Error(Fault::unsuitable,
                           "that port does not speak TLS; write redis://, or give the port for TLS")
                   : k_schemes.port_speaks_tls());
}

// Sentinels and clusters name nodes by addresses that certificates seldom hold, so a node that was
// learned from them may also answer to a name in the URL.
Strings Dialer::acceptable_names(const net::Address& address) const {
  Strings names{address.host};
  if (!std::ranges::contains(m_settings.seeds, address)) {
    for (const net::Address& seed : m_settings.seeds) {
      if (!std::ranges::contains(names, seed.host)) {
        names.push_back(seed.host);
      }
    }
  }
  return names;
}

} // namespace dlock::redis
