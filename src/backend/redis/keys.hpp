#pragma once

#include "base/text.hpp"

namespace dlock::redis {

// The names that belong to one lock: Redisson's, and dlock's own beside them.
class Keys {
public:
  explicit Keys(std::string lock);

  std::string permits() const { return m_tag + ":timeout"; }

  std::string side_key(std::string_view purpose) const;
  std::string fair_queue() const { return "redisson_lock_queue:" + m_tag; }

  // The script's KEYS.
  Strings all(const std::string& owner) const;

  std::string private_channel(const std::string& owner) const;
  Strings public_channels() const;

  // If `name` is one of dlock's own keys: the lock that it belongs to, and its purpose.
  static std::optional<std::pair<std::string, std::string>> parse_side_key(std::string_view name);

private:
  std::string m_lock;
  std::string m_tag; // the name as Redisson writes it inside other names
};

} // namespace dlock::redis
