#include "cli/handle.hpp"

#include "base/error.hpp"

#include <algorithm>

namespace dlock::cli {

std::string encode_handle(const std::vector<Claim>& claims) {
  Strings parts{claims.front().owner, std::string(claims.front().type.name)};
  for (const Claim& claim : claims) {
    parts.push_back(percent_encode(claim.key));
  }
  return join(parts, ":");
}

std::vector<Claim> decode_handle(std::string_view handle) {
  const auto malformed = [handle] {
    return Error(Fault::usage, cat(quote(handle), " is not a handle that dlock acquire printed; to "
                                                  "release by name, add --force"));
  };
  const auto parts = split(trim(handle), ':');
  if (parts.size() < 3 || parts.size() > 2 + k_most_names || !is_owner(parts[0])) {
    throw malformed();
  }
  const auto* type = std::ranges::find(k_lock_types, parts[1], &LockType::name);
  std::vector<Claim> claims;
  for (size_t i = 2; i < parts.size(); ++i) {
    const auto key = percent_decode(parts[i]);
    if (type == k_lock_types.end() || !key || key->empty() || key->size() > k_longest_key) {
      throw malformed();
    }
    claims.push_back({.key = *key, .owner = std::string(parts[0]), .type = *type});
  }
  return claims;
}

} // namespace dlock::cli
