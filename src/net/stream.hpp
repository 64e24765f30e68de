#pragma once

#include "base/error.hpp"
#include "net/socket.hpp"
#include "net/tls.hpp"

#include <array>

// The errors from here give the bare cause.
namespace dlock::net {

// What the connections of one process have seen of any server.
struct Contact {
  std::optional<Address> first; // to accept a connection
  bool is_answered = false;
  bool was_closed = false;
};

// How a store's URL starts without TLS and with it, for whoever has mixed them up.
struct Schemes {
  std::string_view plain;
  std::string_view secure;

  Error port_speaks_tls() const {
    return {Fault::unsuitable, cat("that port speaks TLS; write ", secure)};
  }
};

// The bytes to and from one server, encrypted or not.
class Stream {
public:
  Stream(os::Fd socket, std::optional<TlsSession> tls, Schemes schemes, Contact& contact)
      : m_socket(std::move(socket)), m_tls(std::move(tls)), m_schemes(schemes),
        m_contact(&contact) {}

  int fd() const { return m_socket.get(); }
  bool was_closed() const { return m_was_closed; }

  // Completes the TLS handshake, if there is one.
  void secure(const Deadline& deadline);
  bool lacks_issuer() const { return m_tls && m_tls->lacks_issuer(); }

  // The bytes go out with the next receive().
  void queue(std::string plain);

  // What these two return lasts until the next call, and is empty if only TLS had something to say.
  std::string_view receive(const Deadline& deadline);
  std::optional<std::string_view> receive_if_there();

private:
  using Block = std::array<char, 16384>;

  void send_some();

  os::Fd m_socket;
  std::optional<TlsSession> m_tls;
  Schemes m_schemes;
  Contact* m_contact;
  bool m_was_closed = false;
  bool m_secured = false;
  std::string m_output;
  std::string m_decrypted;
  std::unique_ptr<Block> m_block{new Block}; // on the stack, every page of it would be touched
};

// Opens streams, each with the TLS files as they are then.
class Connector {
public:
  Connector(std::optional<TlsOptions> tls, Schemes schemes, int family = AF_UNSPEC)
      : m_options(std::move(tls)), m_schemes(schemes), m_family(family) {}
  Connector(const Connector&) = delete;
  Connector& operator=(const Connector&) = delete;

  // Call it before open(). Its errors are the files', not a server's.
  void read_files();

  // The certificate must be for one of `names`, unless the options give a name.
  Stream open(const Address& address, const Strings& names, const Deadline& deadline);

  const Contact& contact() const { return m_contact; }

private:
  std::optional<TlsOptions> m_options;
  Schemes m_schemes;
  int m_family;
  std::optional<TlsContext> m_tls;
  Contact m_contact;
};

} // namespace dlock::net
