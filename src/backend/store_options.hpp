#pragma once

#include "base/duration.hpp"
#include "net/tls.hpp"

#include <optional>
#include <string>

namespace dlock {

struct StoreOptions {
  std::string url;
  std::optional<std::string> password;
  bool password_overrides_url = false;
  std::string sentinel_user;
  std::optional<std::string> sentinel_password;
  net::TlsOptions tls;
  Duration timeout = 3s;
  std::optional<int> replicas; // none: as many as it takes

  std::optional<std::string> choose_password(const std::optional<std::string>& from_url) const {
    return password && (password_overrides_url || !from_url) ? password : from_url;
  }
};

} // namespace dlock
