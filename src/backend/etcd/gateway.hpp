#pragma once

#include "backend/web/client.hpp"

// etcd's API, through the JSON gateway that every member has.
namespace dlock::etcd {

using web::Json;

struct Login {
  std::string user;
  Secret password;
};

// The Error of a store that has used up its quota.
class Full : public Error {
public:
  explicit Full(const Error& error) : Error(error) {}
};

struct Lease {
  int64_t id = 0;
  Duration granted{};
  Instant refreshed_at; // when the request was sent
};

// The keys from `key` up to `end`, or that one alone.
struct Range {
  std::string key;
  std::string end{};

  static Range under(const std::string& prefix);
  Json as_json() const;
  auto operator<=>(const Range&) const = default;
};

struct Watch {
  net::HttpConnection connection;
  int64_t revision = 0; // it tells of what comes after this one
  Strings early_lines;
};

std::string to_base64(std::string_view bytes);
std::string bytes_in(const Json& object, const char* name);
int64_t revision_of(const Json& reply);

class Gateway {
public:
  Gateway(web::Site site, std::optional<Login> login)
      : m_client(std::move(site)), m_login(std::move(login)) {}

  web::Client& client() { return m_client; }

  bool has_idle_login() const { return m_token == ""; }

  // `method` is what follows /v3/. Logs in first, and again when the token has expired.
  Json call(std::string_view method, const Json& request, const Deadline& deadline);

  Lease grant(Duration span, const Deadline& deadline);
  // Nothing if it has expired.
  std::optional<Lease> keep_alive(int64_t id, const Deadline& deadline);

  Watch watch(const Range& range, bool only_deletions, const Deadline& deadline);

private:
  web::Answer send(std::string_view method, const Json& request, const Deadline& deadline,
                   bool subscribes);
  void log_in(const Deadline& deadline);
  Json result_of(web::Answer answer);
  [[noreturn]] void throw_refusal(const Json& status);

  web::Client m_client;
  std::optional<Login> m_login;
  std::optional<std::string> m_token; // empty where the cluster wants none
  int64_t m_term = 0;                 // the latest of the cluster's elections that we have seen
};

} // namespace dlock::etcd
