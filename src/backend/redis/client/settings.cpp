#include "backend/redis/client/settings.hpp"

#include "backend/redis/client/parameters.hpp"

#include <sys/un.h>

namespace dlock::redis {

namespace {

constexpr int k_redis_port = 6379;
constexpr int k_sentinel_port = 26379;

enum class Way { tcp, socket, sentinel };

struct Scheme {
  std::string_view name;
  Way way = Way::tcp;
  bool has_tls = false;
};

constexpr auto k_schemes = std::to_array<Scheme>({
    {"redis"},
    {"valkey"},
    {""},
    {"rediss", Way::tcp, true},
    {"valkeys", Way::tcp, true},
    {"unix", Way::socket},
    {"redis+unix", Way::socket},
    {"valkey+unix", Way::socket},
    {"redis-socket", Way::socket},
    {"redis+sentinel", Way::sentinel},
    {"redis-sentinel", Way::sentinel},
    {"valkey+sentinel", Way::sentinel},
    {"rediss+sentinel", Way::sentinel, true},
    {"rediss-sentinel", Way::sentinel, true},
    {"valkeys+sentinel", Way::sentinel, true},
});

// A URL with what its scheme and its fragment say.
struct RedisUrl : Url {
  Scheme kind;
  std::optional<std::string> master;

  explicit RedisUrl(std::string_view text) {
    const auto* found = std::ranges::find(k_schemes, scheme_of(text), &Scheme::name);
    if (found == k_schemes.end()) {
      throw bad_url("its scheme is not one of Redis's");
    }
    kind = *found;
    // Only where a client has given it a meaning, since a password may have a '#' too.
    const size_t hash = text.rfind('#');
    const std::string_view fragment = hash != std::string_view::npos ? text.substr(hash + 1) : "@";
    const bool is_insecure = kind.has_tls && fragment == "insecure";
    const bool names_master = kind.name.ends_with("-sentinel") && !fragment.contains('@');
    Url::operator=(parse(is_insecure || names_master ? text.substr(0, hash) : text));
    if (names_master) {
      master = fragment;
    } else if (is_insecure) {
      query["skip_verify"] = "true";
    }
  }
};

int read_database(std::string_view text) {
  const int64_t number = text.empty() ? 0 : to_integer(text).value_or(-1);
  if (number < 0 || number > INT32_MAX) {
    throw bad_url("the database must be a number, as in redis://HOST:PORT/0");
  }
  return static_cast<int>(number);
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

// Returns what is left of the path.
std::string_view read_servers(Settings& settings, const RedisUrl& url,
                              const Parameters& parameters) {
  if (url.kind.way == Way::socket) {
    settings.seeds = {socket_address(url)};
    return "";
  }
  std::string_view path = std::string_view(url.path).substr(url.path.empty() ? 0 : 1);
  path.remove_suffix(path.ends_with('/') ? 1 : 0);
  settings.master_name = parameters.master.value_or(url.master.value_or(""));
  if (url.kind.way == Way::sentinel && settings.master_name.empty()) {
    const auto [master, database] = cut(path, "/");
    if (master.empty()) {
      throw bad_url("name the master, as in redis+sentinel://HOST:PORT/MASTER");
    }
    settings.master_name = master;
    path = database.value_or("");
  }
  if (url.scheme.empty() && url.query.empty() && !url.hosts.contains(':')) {
    throw bad_url("write it as redis://HOST[:PORT], HOST:PORT, unix:///PATH or local:");
  }
  // The port of a list that has ssl=True is, by .NET's custom, the next one.
  const int port = url.scheme.empty() && settings.tls ? k_redis_port + 1 : k_redis_port;
  settings.seeds = url.addresses(settings.master_name.empty() ? port : k_sentinel_port);
  return path;
}

std::optional<net::TlsOptions> read_tls(net::TlsOptions tls, const RedisUrl& url,
                                        const Parameters& parameters) {
  const net::TlsOptions& own = parameters.tls;
  if (!parameters.uses_tls.value_or(url.kind.has_tls)) {
    if (url.kind.has_tls || own != net::TlsOptions()) {
      throw bad_url(
          "it asks for TLS in one part and not in another; write rediss://, without ssl=false");
    }
    return std::nullopt;
  }
  // Whoever gives --tls-ca wants it used, whatever the provider's URL says.
  if (tls.verify || tls.ca.empty()) {
    tls.verify = std::max(tls.verify, own.verify);
  }
  for (const auto field : {&net::TlsOptions::ca, &net::TlsOptions::certificate,
                           &net::TlsOptions::key, &net::TlsOptions::server_name}) {
    tls.*field = (tls.*field).empty() ? own.*field : tls.*field;
  }
  return tls;
}

Login read_login(const StoreOptions& options, const RedisUrl& url, const Parameters& parameters) {
  Login login{.user = url.user ? url.user : parameters.user};
  const auto own = url.password ? url.password : parameters.password;
  if (options.password || own) {
    login.password = [options, own] { return options.choose_password(own).value_or(""); };
  }
  login.user_may_be_password = url.is_lone_word && !login.password;
  return login;
}

} // namespace

Settings Settings::read(const StoreOptions& options) {
  const RedisUrl url(options.url);
  const Parameters parameters = Parameters::read(url);
  Settings settings{.login = read_login(options, url, parameters),
                    .sentinel_login = {.password = options.sentinel_password},
                    .tls = read_tls(options.tls, url, parameters),
                    .family = parameters.family,
                    .replicas = options.replicas,
                    .allows_eviction = options.allows_eviction,
                    .is_default = options.is_default,
                    .prefix = options.prefix};
  if (!options.sentinel_user.empty()) {
    settings.sentinel_login.user = options.sentinel_user;
  }
  const std::string_view path = read_servers(settings, url, parameters);
  settings.login.database = read_database(parameters.database ? *parameters.database : path);
  if (!path.empty() && read_database(path) != settings.login.database) {
    throw bad_url("its path and its parameter 'db' name different databases; keep one");
  }
  return settings;
}

std::vector<std::string_view> schemes() {
  std::vector<std::string_view> names;
  std::ranges::transform(k_schemes, std::back_inserter(names), &Scheme::name);
  return names;
}

bool uses_tls(std::string_view url) {
  return Settings::read({.url = std::string(url)}).tls.has_value();
}

} // namespace dlock::redis
