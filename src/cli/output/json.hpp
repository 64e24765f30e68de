#pragma once

#include "base/text.hpp"
#include "schedule/health.hpp"

#include <nlohmann/json.hpp>

namespace dlock::cli {

using Json = nlohmann::ordered_json;

inline Json to_json(int64_t number) {
  return number;
}

inline Json to_json(Duration duration) {
  return duration.count();
}

// Null for empty text.
Json known(const std::string& text);

// RFC 3339, in UTC.
Json to_json(StoreTime time);
Json to_json(const Freeze& freeze);
Json to_json(const Revocation& revocation);
Json to_json(const std::vector<Party>& parties);
Json to_json(const LockState& state);
Json to_json(const TickMark& mark, const schedule::Health& health);

template <typename Value>
Json to_json(const std::optional<Value>& value) {
  return value ? to_json(*value) : Json();
}

// ASCII only, so that no name can act on a terminal. Invalid UTF-8 becomes U+FFFD.
std::string json_line(const Json& value);

} // namespace dlock::cli
