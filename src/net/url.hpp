#pragma once

#include "base/error.hpp"
#include "net/socket.hpp"

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace dlock {

// SCHEME://[USER[:PASSWORD]@]HOSTS[/PATH][?NAME=VALUE&...], percent-decoded, or
// HOSTS,NAME=VALUE,...
// No error quotes any part of it: in a mistyped URL, any part may be the password.
struct Url {
  std::string scheme;
  std::optional<std::string> user;
  std::optional<std::string> password;
  bool is_lone_word = false; // no ':' follows the user, who may thus be a password
  std::string hosts;
  std::string path;
  std::map<std::string, std::string> query;

  static Url parse(std::string_view text);

  // The comma-separated hosts. Throws if there is none.
  std::vector<net::Address> addresses(int default_port) const;
};

// In lower case; empty for a bare "host:port".
std::string scheme_of(std::string_view url);

Error bad_url(const std::string& reason);

// "its parameter 'NAME'". What is not shaped like one may be a stray piece of the password, and is
// not named.
std::string parameter_in_words(const std::string& name, bool has_value);

// The stretches of `url` that are, or may be, secret.
std::vector<std::string_view> secrets_in(std::string_view url);
std::string without_secrets(std::string_view url);

} // namespace dlock
