#pragma once

#include "net/tls.hpp"
#include "net/url.hpp"

namespace dlock::redis {

// What a URL's parameters say, in the spellings of the common clients.
struct Parameters {
  std::optional<std::string> database;
  std::optional<std::string> user;
  std::optional<std::string> password;
  std::optional<std::string> master;
  std::optional<bool> uses_tls;
  net::TlsOptions tls;
  int family = AF_UNSPEC;

  // Throws a usage Error for one that might matter, and is not understood.
  static Parameters read(const Url& url);
};

} // namespace dlock::redis
