#include "net/url.hpp"

#include "base/choice.hpp"
#include "base/text.hpp"

#include <arpa/inet.h>

#include <algorithm>

namespace dlock {

namespace {

struct Parts {
  std::string_view scheme;
  std::optional<std::string_view> credentials;
  std::string_view rest;
  bool is_ambiguous = false; // a password is on one side of the '@' or the other
};

// HOST:PORT,NAME=VALUE,..., as .NET's client writes it. Nothing in it is escaped.
bool is_list(std::string_view url) {
  const auto [head, value] = cut(url, "=");
  return value && url.contains(',') && head.find_first_of("?@/") == std::string_view::npos;
}

// In any spelling that a parser takes for one.
bool names_password(std::string_view name) {
  return plain_spelling(percent_decode(name).value_or(std::string(name))).ends_with("password");
}

Url parse_list(std::string_view text) {
  Url url;
  Strings hosts;
  for (const std::string_view item : split(text, ',')) {
    if (const auto [name, value] = cut(item, "="); value) {
      url.query[to_lower(trim(name))] = trim(*value);
    } else if (url.query.contains("password") && !trim(item).empty()) {
      throw bad_url("put the hosts first; a password with a comma needs --password-file");
    } else if (!trim(item).empty()) {
      hosts.emplace_back(item);
    }
  }
  url.hosts = join(hosts, ",");
  return url;
}

std::vector<std::string_view> password_parameters(std::string_view text) {
  std::vector<std::string_view> secrets;
  for (const std::string_view item : split(text, '&')) {
    for (size_t start = item.substr(0, item.find('=')).rfind('?') + 1, sign = 0;
         (sign = item.find('=', start)) != std::string_view::npos; start = sign + 1) {
      if (names_password(item.substr(start, sign - start))) {
        secrets.push_back(item.substr(sign + 1));
        break;
      }
    }
  }
  return secrets;
}

// The last '@' ends the credentials, so that a password needs no escaping but for '%'.
Parts take_apart(std::string_view url) {
  const auto [head, tail] = cut(url, "://");
  const bool has_scheme = tail && head.find_first_of(":@/=") == std::string_view::npos;
  Parts parts{.scheme = has_scheme ? head : "", .rest = has_scheme ? *tail : url};
  const size_t at = parts.rest.rfind('@');
  const std::string_view query = cut(parts.rest.substr(0, at), "?").after.value_or("");
  parts.is_ambiguous = at != std::string_view::npos && !password_parameters(query).empty() &&
                       !parts.rest.starts_with('/');
  if (at != std::string_view::npos && !parts.is_ambiguous && !parts.rest.starts_with('/')) {
    parts.credentials = parts.rest.substr(0, at);
    parts.rest.remove_prefix(at + 1);
  }
  return parts;
}

std::string decode(std::string_view text) {
  const auto plain = percent_decode(text);
  if (!plain) {
    throw bad_url("it has a '%' without two hex digits; write a literal one as %25");
  }
  return *plain;
}

bool is_ipv6(std::string_view host) {
  in6_addr parsed{};
  return inet_pton(AF_INET6, std::string(cut(host, "%").before).c_str(), &parsed) == 1;
}

net::Address parse_address(std::string_view text, int default_port) {
  constexpr std::string_view k_host_characters = "abcdefghijklmnopqrstuvwxyz0123456789.-_";
  Cut parts = cut(text, ":");
  if (text.starts_with('[')) {
    const auto [inside, tail] = cut(text.substr(1), "]");
    if (!tail || !is_ipv6(inside) || !(tail->empty() || tail->starts_with(':'))) {
      throw bad_url("write an IPv6 address as [::1]:PORT");
    }
    parts = {inside, cut(*tail, ":").after};
  } else if (std::ranges::count(text, ':') > 1) {
    throw bad_url("a host has several ':'; write HOST:PORT, or [::1]:PORT for IPv6");
  } else if (parts.before.empty() ||
             to_lower(parts.before).find_first_not_of(k_host_characters) != std::string::npos) {
    throw bad_url("a host name is missing, or has a character that none may have");
  }
  const int64_t port = parts.after ? to_integer(*parts.after).value_or(0) : default_port;
  if (port < 1 || port > UINT16_MAX) {
    throw bad_url("a port must be a number from 1 to 65535");
  }
  return {replace_all(parts.before, "%25", "%"), static_cast<int>(port)};
}

} // namespace

Url Url::parse(std::string_view text) {
  if (is_list(text)) {
    return parse_list(text);
  }
  const Parts parts = take_apart(text);
  if (parts.is_ambiguous) {
    throw bad_url("in a password, write '@' as %40 and '?' as %3F");
  }
  Url url{.scheme = to_lower(parts.scheme)};
  if (parts.credentials) {
    const auto [user, password] = cut(*parts.credentials, ":");
    url.user = user.empty() ? std::nullopt : std::optional(decode(user));
    url.password = password && !password->empty() ? std::optional(decode(*password)) : std::nullopt;
    url.is_lone_word = url.user && !password;
  }
  const auto [location, query] = cut(parts.rest, "?");
  url.hosts = cut(location, "/").before;
  url.path = decode(location.substr(url.hosts.size()));
  if (url.path.contains('\0')) {
    throw bad_url("its path has a NUL byte");
  }
  for (const std::string_view item : split(query.value_or(""), '&')) {
    if (const auto [name, value] = cut(item, "="); !item.empty()) {
      url.query[to_lower(name)] = decode(value.value_or(""));
    }
  }
  return url;
}

std::vector<net::Address> Url::addresses(int default_port) const {
  std::vector<net::Address> found;
  for (const std::string_view host : split(hosts, ',')) {
    found.push_back(parse_address(trim(host), default_port));
  }
  return found;
}

std::string scheme_of(std::string_view url) {
  // Not when a port follows: that is a host of that name.
  if (const auto [head, rest] = cut(url, ":"); rest && !to_integer(*rest)) {
    if (std::string scheme = to_lower(head); scheme == "local" || scheme == "k8s") {
      return scheme;
    }
  }
  return to_lower(take_apart(url).scheme);
}

Error bad_url(const std::string& reason) {
  return {Fault::usage, "the store's URL is not valid: " + reason};
}

std::string parameter_in_words(const std::string& name, bool has_value) {
  constexpr size_t k_longest = 40;
  const bool is_name =
      has_value && name.size() <= k_longest &&
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz_-.[]") == std::string::npos;
  return is_name ? "its parameter " + quote(name) : "one of its parameters";
}

std::vector<std::string_view> secrets_in(std::string_view url) {
  std::vector<std::string_view> secrets;
  if (is_list(url)) {
    bool is_in_password = false; // which may have a comma
    for (const std::string_view item : split(url, ',')) {
      const auto [name, value] = cut(item, "=");
      is_in_password = value ? names_password(name) : is_in_password;
      if (is_in_password) {
        secrets.push_back(value.value_or(item));
      }
    }
    return secrets;
  }
  const Parts parts = take_apart(url);
  if (parts.is_ambiguous) {
    return {parts.rest};
  }
  if (parts.credentials) {
    // Other Redis clients read a lone word as the password.
    const auto password = cut(*parts.credentials, ":").after;
    const std::string scheme = to_lower(parts.scheme);
    if (password && !password->empty()) {
      secrets.push_back(*password);
    } else if (!scheme.starts_with("postgres") && scheme != "zk" && !scheme.starts_with("etcd")) {
      secrets.push_back(*parts.credentials);
    }
  }
  secrets.append_range(password_parameters(parts.rest));
  return secrets;
}

std::string without_secrets(std::string_view url) {
  std::string shown;
  const char* from = url.data();
  for (const std::string_view secret : secrets_in(url)) {
    shown.append(from, std::to_address(secret.begin())).append("***");
    from = secret.data() + secret.size();
  }
  return shown.append(from, url.data() + url.size());
}

} // namespace dlock
