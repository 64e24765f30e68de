#pragma once

#include "base/duration.hpp"

#include <optional>
#include <string>

namespace dlock {

struct TlsOptions {
  std::string ca;
  std::string certificate;
  std::string key;
  std::string server_name;

  bool operator==(const TlsOptions&) const = default;
};

struct StoreOptions {
  std::string url;
  std::optional<std::string> password;
  bool password_overrides_url = false;
  std::string sentinel_user;
  std::optional<std::string> sentinel_password;
  TlsOptions tls;
  Duration timeout = 3s;
  std::optional<int> replicas; // none: as many as it takes

  std::optional<std::string> choose_password(const std::optional<std::string>& from_url) const {
    return password && (password_overrides_url || !from_url) ? password : from_url;
  }
};

} // namespace dlock
