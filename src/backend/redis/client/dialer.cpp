#include "backend/redis/client/dialer.hpp"

#include "backend/redis/client/errors.hpp"

#include <utility>

namespace dlock::redis {

Connection Dialer::dial(const net::Address& address, Login login, const Deadline& deadline) {
  // A TLS port hangs up on plain text, and a plain one waits for the end of a handshake's "line".
  if (m_first && !m_contact.is_answered && (m_settings.tls || m_contact.was_closed) &&
      !std::exchange(m_has_checked_scheme, true)) {
    check_scheme(*m_first, deadline.share(4));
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
  if (m_tls) {
    m_tls->refresh();
  } else if (m_settings.tls) {
    m_tls.emplace(*m_settings.tls);
  }
  while (true) {
    std::optional<Connection> connection;
    try {
      connection.emplace(address, net::connect_to(address, deadline, m_settings.family),
                         m_tls ? std::optional(net::TlsSession(*m_tls, acceptable_names(address)))
                               : std::nullopt,
                         m_contact);
      m_first = m_first.value_or(address);
      connection->secure(deadline);
      return std::move(*connection);
    } catch (const Error& error) {
      if (!(connection && connection->lacks_issuer() && m_tls->widen_trust())) {
        throw connection_error(address, error, m_settings.is_default && !m_first);
      }
    }
  }
}

// Throws if the port speaks the other protocol. Nothing secret is sent to find out.
void Dialer::check_scheme(const net::Address& address, const Deadline& deadline) const {
  Contact contact;
  try {
    os::Fd socket = net::connect_to(address, deadline, m_settings.family);
    if (m_settings.tls) {
      Connection(address, std::move(socket), std::nullopt, contact).call({"PING"}, deadline);
    } else {
      const net::TlsContext context({.verify = net::Verify::none});
      Connection(address, std::move(socket), net::TlsSession(context, {address.host}), contact)
          .secure(deadline);
    }
  } catch (const Error&) {
    return; // so it is no mistake that we could name
  }
  throw connection_error(
      address, m_settings.tls
                   ? Error(Fault::unsuitable,
                           "that port does not speak TLS; write redis://, or give the port for TLS")
                   : port_speaks_tls());
}

// Sentinels and clusters name nodes by addresses that certificates seldom hold, so a node that was
// learned from them may also answer to a name in the URL.
Strings Dialer::acceptable_names(const net::Address& address) const {
  if (!m_settings.tls->server_name.empty()) {
    return {m_settings.tls->server_name};
  }
  Strings names{address.host};
  if (std::ranges::count(m_settings.seeds, address) == 0) {
    for (const net::Address& seed : m_settings.seeds) {
      if (std::ranges::count(names, seed.host) == 0) {
        names.push_back(seed.host);
      }
    }
  }
  return names;
}

} // namespace dlock::redis
