#pragma once

#include "backend/store_options.hpp"
#include "net/socket.hpp"

#include <vector>

namespace dlock::redis {

struct Login {
  std::optional<std::string> user;
  std::optional<std::string> password;
  int database = 0;
};

// A Redis URL and the options that go with it.
struct Settings {
  std::vector<net::Address> seeds; // the Sentinels, if there is a master name
  std::string master_name;
  Login login;
  Login sentinel_login;
  std::optional<net::TlsOptions> tls;
  std::optional<int> replicas;

  // Throws a usage Error.
  static Settings read(const StoreOptions& options);
};

} // namespace dlock::redis
