#include "lock/claim.hpp"

#include "os/host.hpp"

#include <charconv>

namespace dlock {

namespace {

constexpr std::string_view k_owner_prefix = "dlock-";
constexpr size_t k_owner_bytes = 16;
constexpr size_t k_most_ancestors = 512;

} // namespace

std::string new_owner() {
  return cat(k_owner_prefix, to_hex(os::random_bytes(k_owner_bytes)));
}

// The user is hidden in the last word, under the first.
std::string new_owner_for(uint32_t user) {
  std::string bytes = os::random_bytes(k_owner_bytes);
  for (size_t i = 0; i < sizeof user; ++i) {
    const auto byte = static_cast<unsigned char>(user >> (8 * (sizeof user - 1 - i)));
    bytes[k_owner_bytes - sizeof user + i] =
        static_cast<char>(static_cast<unsigned char>(bytes[i]) ^ byte);
  }
  return cat(k_owner_prefix, to_hex(bytes));
}

uint32_t user_of(std::string_view owner) {
  const auto word_at = [](const char* digits) {
    uint32_t word = 0;
    std::from_chars(digits, digits + 2 * sizeof word, word, 16);
    return word;
  };
  return word_at(owner.data() + k_owner_prefix.size()) ^
         word_at(owner.end() - 2 * sizeof(uint32_t));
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
