#pragma once

#include "base/text.hpp"

#include <memory>

struct ssl_st;
struct ssl_ctx_st;

namespace dlock::net {

// Of the server's certificate. The strictest comes last.
enum class Verify { none, chain, full };

struct TlsOptions {
  std::string ca;
  std::string certificate;
  std::string key;
  std::string server_name;
  std::optional<Verify> verify; // none: nobody has said, so in full

  bool operator==(const TlsOptions&) const = default;
};

// Whom we trust and who we are. Creating one loads OpenSSL.
class TlsContext {
public:
  explicit TlsContext(const TlsOptions& options);

  // Reads the files again if they have been replaced. While they do not fit together, as in the
  // middle of that, it keeps what it has.
  void refresh();

  // The system's trust store is first searched by hash, because parsing its bundle takes longer
  // than several runs. This adds the bundle, and returns false if there is nothing more to add.
  bool widen_trust();

  ssl_ctx_st* get() const { return m_context.get(); }
  Verify verify() const { return m_options.verify.value_or(Verify::full); }

private:
  TlsOptions m_options;
  Strings m_contents; // of the files, when they were read
  std::unique_ptr<ssl_ctx_st, void (*)(ssl_ctx_st*)> m_context;
  bool m_has_all_trust;
};

// One TLS session as a filter of bytes; it never touches a socket. Its errors give the bare cause.
class TlsSession {
public:
  // The server's certificate must be for one of `names`. The first host name is sent as SNI.
  TlsSession(const TlsContext& context, Strings names, std::string_view plain_scheme);

  void feed(std::string_view from_server);
  std::string take_output();

  // Returns true once the server is verified.
  bool advance_handshake();
  bool lacks_issuer() const;

  void encrypt(std::string_view plain);
  std::string decrypt();

private:
  void check(int result) const;
  void check_name() const;

  std::unique_ptr<ssl_st, void (*)(ssl_st*)> m_ssl;
  Strings m_names;
  Verify m_verify;
  std::string_view m_plain_scheme;
};

} // namespace dlock::net
