#pragma once

#include "lock/backend.hpp"
#include "net/socket.hpp"
#include "net/tls.hpp"

#include <functional>
#include <optional>
#include <string>

namespace dlock {

// A password as it is now. Each new connection asks again, because its file may have been replaced.
using Secret = std::function<std::string()>;

struct StoreOptions {
  std::string url;
  bool is_default = false; // nobody chose the URL
  std::string prefix;
  Secret password;
  bool password_overrides_url = false;
  std::string sentinel_user;
  Secret sentinel_password;
  net::TlsOptions tls;
  Duration timeout = 3s;
  std::optional<int> replicas; // none: as many as it takes
  bool allows_eviction = false;

  std::optional<std::string> choose_password(const std::optional<std::string>& from_url) const {
    return password && (password_overrides_url || !from_url) ? password() : from_url;
  }
};

inline Finding unverified_tls() {
  return {Finding::Level::warning, "tls",
          "the server is not verified, so an impostor could get the password and grant any lock",
          "give --tls-ca, and nothing that turns verifying off"};
}

// Another URL is no cure for an outage: it would split the lock.
constexpr std::string_view k_outage_cure = "see that it is up, and that this host can reach it";

// From the bare cause of a failure on the way to a server. A cure that it has itself comes first.
inline Error unreachable(std::string_view store, const net::Address& address, const Error& cause,
                         std::string_view cure = "") {
  const bool has_cure = cut(cause.what(), "; ").after.has_value();
  cure = !cure.empty() ? cure : cause.is_outage() ? k_outage_cure : "check the host and the port";
  return {cause.fault(), cat("cannot ", cause.is_outage() ? "reach " : "use ", store, " at ",
                             address.text(), ": ", cause.what(), has_cure ? "" : cat("; ", cure))};
}

} // namespace dlock
