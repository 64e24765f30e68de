#include "backend/redis/client/settings.hpp"

#include "base/text.hpp"
#include "net/url.hpp"

#include <sys/un.h>

namespace dlock::redis {

namespace {

constexpr int k_redis_port = 6379;
constexpr int k_sentinel_port = 26379;

int read_database(std::string_view text) {
  const int64_t number = text.empty() ? 0 : to_integer(text).value_or(-1);
  if (number < 0 || number > INT32_MAX) {
    throw bad_url("the database must be a number, as in redis://HOST:PORT/0");
  }
  return static_cast<int>(number);
}

std::optional<std::string> take(std::map<std::string, std::string>& query, const char* name) {
  const auto node = query.extract(name);
  return node ? std::optional(node.mapped()) : std::nullopt;
}

net::Address socket_address(const Url& url) {
  if (!url.hosts.empty() || url.path.size() < 2) {
    throw bad_url("write a socket as unix:///path/redis.sock, with three slashes");
  }
  if (url.path.size() >= sizeof(sockaddr_un::sun_path)) {
    throw bad_url("a socket's path is limited to 107 bytes");
  }
  return {url.path};
}

} // namespace

Settings Settings::read(const StoreOptions& options) {
  Url url = Url::parse(options.url);
  Settings settings{.replicas = options.replicas};
  if (options.sentinel_password) {
    settings.sentinel_login.password = options.sentinel_password();
  }
  if (!options.sentinel_user.empty()) {
    settings.sentinel_login.user = options.sentinel_user;
  }
  std::string_view path = std::string_view(url.path).substr(url.path.empty() ? 0 : 1);
  path.remove_suffix(path.ends_with('/') ? 1 : 0);
  if (url.scheme == "unix") {
    settings.seeds = {socket_address(url)};
    path = "";
  } else if (url.scheme.ends_with("+sentinel")) {
    settings.seeds = url.addresses(k_sentinel_port);
    const auto [master, database] = cut(path, "/");
    if (master.empty()) {
      throw bad_url("name the master, as in redis+sentinel://HOST:PORT/MASTER");
    }
    settings.master_name = master;
    path = database.value_or("");
  } else if (url.scheme.empty() && url.hosts.find(':') == std::string::npos) {
    throw bad_url("write it as redis://HOST[:PORT], HOST:PORT, unix:///PATH or local:");
  } else {
    settings.seeds = url.addresses(k_redis_port);
  }

  const auto database = take(url.query, "db");
  const auto password = take(url.query, "password");
  if (!url.query.empty() || (database && !path.empty())) {
    throw bad_url("after '?' it may have only db=N and password=TEXT, each given once");
  }
  settings.login = {url.user, options.choose_password(url.password ? url.password : password),
                    read_database(database ? *database : path)};
  if (url.scheme.starts_with("rediss")) {
    settings.tls = options.tls;
  }
  return settings;
}

} // namespace dlock::redis
