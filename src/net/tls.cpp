#include "net/tls.hpp"

#include "base/error.hpp"
#include "base/log.hpp"
#include "os/files.hpp"
#include "os/host.hpp"
#include "os/library.hpp"

#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <algorithm>
#include <array>
#include <utility>

namespace dlock::net {

namespace {

struct OpenSsl {
  os::Library library{cat("libssl.so.", OPENSSL_SHLIB_VERSION), "libssl3"};
  DLOCK_IMPORT(BIO_new);
  DLOCK_IMPORT(BIO_read);
  DLOCK_IMPORT(BIO_s_mem);
  DLOCK_IMPORT(BIO_write);
  DLOCK_IMPORT(ERR_clear_error);
  DLOCK_IMPORT(ERR_peek_error);
  DLOCK_IMPORT(ERR_reason_error_string);
  DLOCK_IMPORT(SSL_CTX_check_private_key);
  DLOCK_IMPORT(SSL_CTX_ctrl);
  DLOCK_IMPORT(SSL_CTX_free);
  DLOCK_IMPORT(SSL_CTX_get0_param);
  DLOCK_IMPORT(SSL_CTX_load_verify_dir);
  DLOCK_IMPORT(SSL_CTX_load_verify_file);
  DLOCK_IMPORT(SSL_CTX_new);
  DLOCK_IMPORT(SSL_CTX_set_default_passwd_cb);
  DLOCK_IMPORT(SSL_CTX_set_default_verify_dir);
  DLOCK_IMPORT(SSL_CTX_set_default_verify_file);
  DLOCK_IMPORT(SSL_CTX_set_verify);
  DLOCK_IMPORT(SSL_CTX_use_PrivateKey_file);
  DLOCK_IMPORT(SSL_CTX_use_certificate_chain_file);
  DLOCK_IMPORT(SSL_connect);
  DLOCK_IMPORT(SSL_ctrl);
  DLOCK_IMPORT(SSL_free);
  DLOCK_IMPORT(SSL_get0_peer_certificate);
  DLOCK_IMPORT(SSL_get_error);
  DLOCK_IMPORT(SSL_get_rbio);
  DLOCK_IMPORT(SSL_get_verify_result);
  DLOCK_IMPORT(SSL_get_wbio);
  DLOCK_IMPORT(SSL_new);
  DLOCK_IMPORT(SSL_read);
  DLOCK_IMPORT(SSL_set_bio);
  DLOCK_IMPORT(SSL_write);
  DLOCK_IMPORT(TLS_client_method);
  DLOCK_IMPORT(X509_VERIFY_PARAM_set_flags);
  DLOCK_IMPORT(X509_check_host);
  DLOCK_IMPORT(X509_check_ip_asc);
  DLOCK_IMPORT(X509_verify_cert_error_string);

  OpenSsl() { os::confine_openssl(); }
};

const OpenSsl& openssl() {
  static const OpenSsl functions;
  return functions;
}

// Where Debian and Alpine, Red Hat, and others keep their authorities.
constexpr std::array k_trust_folders{"/etc/ssl/certs", "/etc/pki/tls/certs"};
constexpr std::array k_trust_bundles{"/etc/ssl/certs/ca-certificates.crt",
                                     "/etc/pki/tls/certs/ca-bundle.crt",
                                     "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
                                     "/etc/ssl/cert.pem", "/etc/ssl/ca-bundle.pem"};

// The system's own OpenSSL knows where its trust store is.
bool must_search(const std::string& variable) {
  return os::k_is_self_contained && !os::environment_variable(variable);
}

std::string last_problem() {
  const auto code = openssl().ERR_peek_error();
  if (ERR_SYSTEM_ERROR(code)) {
    return errno_text(ERR_GET_REASON(code));
  }
  const char* const text = openssl().ERR_reason_error_string(code);
  return text != nullptr ? text : "unknown TLS error";
}

void require_file(int result, const char* option, const std::string& path) {
  if (result != 1) {
    throw Error(Fault::usage, cat(option, " ", quote(path), ": ", last_problem(),
                                  "; it must be a readable PEM file without a passphrase"));
  }
}

bool is_ip_address(const std::string& host) {
  return host.contains(':') || host.find_first_not_of("0123456789.") == std::string::npos;
}

Strings contents_of(const TlsOptions& options) {
  Strings contents;
  for (const std::string& path : {options.ca, options.certificate, options.key}) {
    contents.push_back(os::can_be_read_again(path) ? os::read_file(AT_FDCWD, path).value_or("")
                                                   : "");
  }
  return contents;
}

} // namespace

TlsContext::TlsContext(const TlsOptions& options)
    : m_options(options), m_contents(contents_of(options)),
      m_context(openssl().SSL_CTX_new(openssl().TLS_client_method()), openssl().SSL_CTX_free),
      m_has_all_trust(!options.ca.empty()) {
  const OpenSsl& ssl = openssl();
  if (!m_context) {
    throw Error(Fault::internal, "cannot set up TLS: " + last_problem());
  }
  ssl.ERR_clear_error();
  ssl.SSL_CTX_set_verify(get(), verify() == Verify::none ? SSL_VERIFY_NONE : SSL_VERIFY_PEER,
                         nullptr);
  if (ssl.SSL_CTX_ctrl(get(), SSL_CTRL_GET_MIN_PROTO_VERSION, 0, nullptr) < TLS1_2_VERSION) {
    ssl.SSL_CTX_ctrl(get(), SSL_CTRL_SET_MIN_PROTO_VERSION, TLS1_2_VERSION, nullptr);
  }
  if (options.ca.empty()) {
    ssl.SSL_CTX_set_default_verify_dir(get());
    for (const char* const folder : k_trust_folders) {
      if (must_search("SSL_CERT_DIR")) {
        ssl.SSL_CTX_load_verify_dir(get(), folder);
      }
    }
  } else {
    require_file(ssl.SSL_CTX_load_verify_file(get(), options.ca.c_str()), "--tls-ca", options.ca);
    // What is in the file is trusted, be it the server's own certificate or an intermediate one.
    ssl.X509_VERIFY_PARAM_set_flags(ssl.SSL_CTX_get0_param(get()), X509_V_FLAG_PARTIAL_CHAIN);
  }
  if (!options.certificate.empty()) {
    const std::string& key = options.key.empty() ? options.certificate : options.key;
    // OpenSSL would otherwise ask for a passphrase on the job's terminal.
    ssl.SSL_CTX_set_default_passwd_cb(get(), [](char*, int, int, void*) { return -1; });
    require_file(ssl.SSL_CTX_use_certificate_chain_file(get(), options.certificate.c_str()),
                 "--tls-cert", options.certificate);
    require_file(ssl.SSL_CTX_use_PrivateKey_file(get(), key.c_str(), SSL_FILETYPE_PEM), "--tls-key",
                 key);
    require_file(ssl.SSL_CTX_check_private_key(get()), "--tls-key", key);
  }
}

void TlsContext::refresh() try {
  const Strings contents = contents_of(m_options);
  const auto is_unchanged = [](const std::string& was, const std::string& is) {
    return is.empty() || is == was;
  };
  if (!std::ranges::equal(m_contents, contents, is_unchanged)) {
    *this = TlsContext(m_options);
  }
} catch (const Error& error) {
  log::detail(cat("keeping the TLS files as they were: ", error.what()));
}

bool TlsContext::widen_trust() {
  const auto loads = [this](const char* bundle) {
    return openssl().SSL_CTX_load_verify_file(get(), bundle) == 1;
  };
  return !std::exchange(m_has_all_trust, true) &&
         ((must_search("SSL_CERT_FILE") && std::ranges::any_of(k_trust_bundles, loads)) ||
          openssl().SSL_CTX_set_default_verify_file(get()) == 1);
}

TlsSession::TlsSession(const TlsContext& context, Strings names, std::string_view plain_scheme)
    : m_ssl(openssl().SSL_new(context.get()), openssl().SSL_free), m_names(std::move(names)),
      m_verify(context.verify()), m_plain_scheme(plain_scheme) {
  const OpenSsl& ssl = openssl();
  if (!m_ssl) {
    throw Error(Fault::internal, "cannot set up TLS: " + last_problem());
  }
  ssl.SSL_set_bio(m_ssl.get(), ssl.BIO_new(ssl.BIO_s_mem()), ssl.BIO_new(ssl.BIO_s_mem()));
  if (const auto name = std::ranges::find_if_not(m_names, is_ip_address); name != m_names.end()) {
    ssl.SSL_ctrl(m_ssl.get(), SSL_CTRL_SET_TLSEXT_HOSTNAME, TLSEXT_NAMETYPE_host_name,
                 name->data());
  }
}

void TlsSession::feed(std::string_view from_server) {
  openssl().BIO_write(openssl().SSL_get_rbio(m_ssl.get()), from_server.data(),
                      static_cast<int>(from_server.size()));
}

std::string TlsSession::take_output() {
  std::string output;
  std::array<char, 4096> block{};
  BIO* const source = openssl().SSL_get_wbio(m_ssl.get());
  for (int size = 0; (size = openssl().BIO_read(source, block.data(), block.size())) > 0;) {
    output.append(block.data(), static_cast<size_t>(size));
  }
  return output;
}

bool TlsSession::advance_handshake() {
  openssl().ERR_clear_error();
  const int result = openssl().SSL_connect(m_ssl.get());
  check(result);
  if (result == 1 && m_verify == Verify::full) {
    check_name();
  }
  return result == 1;
}

bool TlsSession::lacks_issuer() const {
  const long result = openssl().SSL_get_verify_result(m_ssl.get());
  if (m_verify == Verify::none) {
    return false;
  }
  return result == X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY ||
         result == X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT ||
         result == X509_V_ERR_UNABLE_TO_VERIFY_LEAF_SIGNATURE ||
         result == X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN ||
         result == X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT;
}

void TlsSession::encrypt(std::string_view plain) {
  openssl().ERR_clear_error();
  check(openssl().SSL_write(m_ssl.get(), plain.data(), static_cast<int>(plain.size())));
}

std::string TlsSession::decrypt() {
  std::string plain;
  std::array<char, 4096> block{};
  openssl().ERR_clear_error();
  int size = 0;
  while ((size = openssl().SSL_read(m_ssl.get(), block.data(), block.size())) > 0) {
    plain.append(block.data(), static_cast<size_t>(size));
  }
  if (plain.empty()) {
    check(size);
  }
  return plain;
}

void TlsSession::check(int result) const {
  const OpenSsl& ssl = openssl();
  // Anything else wants more bytes, or is an orderly end that the socket will show too.
  if (result > 0 || ssl.SSL_get_error(m_ssl.get(), result) != SSL_ERROR_SSL) {
    return;
  }
  if (const long verdict = ssl.SSL_get_verify_result(m_ssl.get());
      verdict != X509_V_OK && m_verify != Verify::none) {
    throw Error(Fault::denied, cat("its certificate is not trusted (",
                                   ssl.X509_verify_cert_error_string(verdict), "); see --tls-ca"));
  }
  const int alert = ERR_GET_REASON(ssl.ERR_peek_error()) - SSL_AD_REASON_OFFSET;
  if (alert >= 0 && alert <= UINT8_MAX) {
    throw Error(Fault::denied,
                cat("it refused the TLS session (", last_problem(), "); see --tls-cert"));
  }
  throw Error(Fault::unsuitable, cat("TLS failed (", last_problem(),
                                     "); without TLS, the scheme is ", m_plain_scheme));
}

void TlsSession::check_name() const {
  const OpenSsl& ssl = openssl();
  X509* const certificate = ssl.SSL_get0_peer_certificate(m_ssl.get());
  const auto matches = [&](const std::string& name) {
    return 1 == (is_ip_address(name)
                     ? ssl.X509_check_ip_asc(certificate, name.c_str(), 0)
                     : ssl.X509_check_host(certificate, name.c_str(), name.size(),
                                           X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS, nullptr));
  };
  if (certificate == nullptr || !std::ranges::any_of(m_names, matches)) {
    throw Error(Fault::denied, cat("its certificate is not for ", join(m_names, " or "),
                                   "; use the name that it has, or give --tls-server-name"));
  }
}

} // namespace dlock::net
