#pragma once

#include "backend/store_options.hpp"
#include "net/socket.hpp"

#include <vector>

namespace dlock::redis {

struct Login {
  std::optional<std::string> user;
  Secret password;
  int database = 0;
  bool user_may_be_password = false; // clients differ on what redis://WORD@HOST means
};

// A Redis URL and the options that go with it.
struct Settings {
  std::vector<net::Address> seeds; // the Sentinels, if there is a master name
  std::string master_name;
  Login login;
  Login sentinel_login;
  std::optional<net::TlsOptions> tls;
  int family = AF_UNSPEC;
  std::optional<int> replicas;
  bool allows_eviction = false;
  bool is_default = false;
  std::string prefix;

  // Throws a usage Error.
  static Settings read(const StoreOptions& options);
};

std::vector<std::string_view> schemes();
bool uses_tls(std::string_view url);

} // namespace dlock::redis
