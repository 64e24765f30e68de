#pragma once

#include <string_view>

// What ps calls dlock's helpers. Whoever kills dlock by name misses them, and they clean up.
namespace dlock {

constexpr std::string_view k_guardian_title = "lock-guardian";
constexpr std::string_view k_deputy_title = "lock-deputy";
constexpr std::string_view k_witness_title = "lock-witness";
constexpr std::string_view k_release_title = "lock-release";

// These end by themselves once what they stand for is gone.
constexpr bool ends_by_itself(std::string_view title) {
  return title == k_guardian_title || title == k_deputy_title || title == k_release_title;
}

} // namespace dlock
