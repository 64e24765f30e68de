#pragma once

#include "lock/lock_state.hpp"
#include "os/clock.hpp"

#include <nlohmann/json.hpp>

namespace dlock::cli {

using Json = nlohmann::ordered_json;

inline Json to_json(int64_t number) {
  return number;
}

inline Json to_json(Duration duration) {
  return duration.count();
}

// RFC 3339, in UTC.
inline Json to_json(StoreTime time) {
  const std::string thousandths = std::to_string(1000 + time.time_since_epoch().count() % 1000);
  return os::format_utc(time, "%Y-%m-%dT%H:%M:%S." + thousandths.substr(1) + "Z");
}

template <typename Value>
Json to_json(const std::optional<Value>& value) {
  return value ? to_json(*value) : Json();
}

// ASCII only, so that no name can act on a terminal. Invalid UTF-8 becomes U+FFFD.
inline std::string json_line(const Json& value) {
  return value.dump(-1, ' ', true, Json::error_handler_t::replace) + "\n";
}

} // namespace dlock::cli
