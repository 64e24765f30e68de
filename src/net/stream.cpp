#include "net/stream.hpp"

#include <cerrno>
#include <utility>

namespace dlock::net {

void Stream::secure(const Deadline& deadline) {
  while (m_tls && !m_secured) {
    m_secured = m_tls->advance_handshake();
    m_output += m_tls->take_output();
    if (!m_secured) {
      receive(deadline);
    }
  }
}

void Stream::queue(std::string plain) {
  if (m_tls && !plain.empty()) {
    m_tls->encrypt(plain);
    plain = m_tls->take_output();
  }
  m_output = m_output.empty() ? std::move(plain) : m_output + plain;
}

std::string_view Stream::receive(const Deadline& deadline) {
  while (true) {
    send_some();
    const short events = m_output.empty() ? POLLIN : POLLIN | POLLOUT;
    if (deadline.passed() || !os::wait_for(fd(), events, deadline)) {
      throw Error(Fault::transient, "no answer in time");
    }
    if (const auto bytes = receive_if_there()) {
      return *bytes;
    }
  }
}

std::optional<std::string_view> Stream::receive_if_there() {
  Block& block = *m_block;
  const ssize_t size = recv(fd(), block.data(), block.size(), 0);
  if (size < 0 && errno == EAGAIN) {
    return std::nullopt;
  }
  if (size <= 0) {
    m_was_closed = m_contact->was_closed = true;
    throw Error(Fault::transient, "it closed the connection");
  }
  const std::string_view bytes(block.data(), static_cast<size_t>(size));
  const bool is_first = !std::exchange(m_contact->is_answered, true);
  if (!m_tls) {
    if (is_first && bytes.starts_with("\x15\x03")) { // an alert
      throw m_schemes.port_speaks_tls();
    }
    return bytes;
  }
  m_tls->feed(bytes);
  return m_decrypted = m_secured ? m_tls->decrypt() : "";
}

void Stream::send_some() {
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

void Connector::read_files() {
  if (m_tls) {
    m_tls->refresh();
  } else if (m_options) {
    m_tls.emplace(*m_options);
  }
}

Stream Connector::open(const Address& address, const Strings& names, const Deadline& deadline) {
  while (true) {
    std::optional<TlsSession> tls;
    if (m_options) {
      const std::string& demanded = m_options->server_name;
      tls.emplace(m_tls.value(), demanded.empty() ? names : Strings{demanded}, m_schemes.plain);
    }
    Stream stream(connect_to(address, deadline, m_family), std::move(tls), m_schemes, m_contact);
    m_contact.first = m_contact.first.value_or(address);
    try {
      stream.secure(deadline);
      return stream;
    } catch (const Error&) {
      if (!(stream.lacks_issuer() && m_tls->widen_trust())) {
        throw;
      }
    }
  }
}

} // namespace dlock::net
