#include "lock/claim.hpp"

#include "os/host.hpp"

namespace dlock {

namespace {

constexpr std::string_view k_owner_prefix = "dlock-";
constexpr size_t k_owner_bytes = 16;
constexpr size_t k_most_ancestors = 512;

} // namespace

std::string new_owner() {
  return cat(k_owner_prefix, to_hex(os::random_bytes(k_owner_bytes)));
}

bool is_owner(std::string_view text) {
  return text.starts_with(k_owner_prefix) &&
         text.size() == k_owner_prefix.size() + 2 * k_owner_bytes &&
         text.find_first_not_of("0123456789abcdef", k_owner_prefix.size()) == std::string::npos;
}

Strings parse_ancestry(std::string_view variable) {
  Strings owners;
  for (const std::string_view word : split(variable, ',')) {
    if (is_owner(trim(word))) {
      owners.emplace_back(trim(word));
    }
  }
  if (owners.size() > k_most_ancestors) {
    owners.erase(owners.begin(), owners.end() - k_most_ancestors);
  }
  return owners;
}

std::string ancestry_for_job(const Claim& claim) {
  Strings owners = claim.ancestors;
  owners.push_back(claim.owner);
  return join(owners, ",");
}

} // namespace dlock
