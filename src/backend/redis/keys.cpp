#include "backend/redis/keys.hpp"

namespace dlock::redis {

namespace {

constexpr std::string_view k_mark = ":dlock:";

} // namespace

Keys::Keys(std::string lock)
    : m_lock(std::move(lock)), m_tag(m_lock.contains('{') ? m_lock : cat("{", m_lock, "}")) {}

// It starts with the whole key, so that it falls under any ACL pattern that the key does, and is
// the same however the key was split into prefix and name.
std::string Keys::side_key(std::string_view purpose) const {
  return m_tag == m_lock ? cat(m_lock, k_mark, purpose) : cat(m_lock, k_mark, purpose, ":", m_tag);
}

Strings Keys::all(const std::string& owner) const {
  return {m_lock,
          side_key("holds"),
          side_key("state"),
          side_key("history"),
          side_key("waiters"),
          side_key("exclusive"),
          side_key("shared"),
          side_key("nested"),
          side_key("receipt-" + owner),
          fair_queue(),
          "redisson_lock_timeout:" + m_tag,
          "redisson_lock_token:" + m_tag,
          permits(),
          side_key("marks"),
          cat(m_tag, ":", owner, ":rwlock_timeout:1")};
}

std::string Keys::private_channel(const std::string& owner) const {
  return cat("redisson_lock__channel:", m_tag, ":", owner);
}

Strings Keys::public_channels() const {
  return {"redisson_lock__channel:" + m_tag, "redisson_rwlock:" + m_tag, "redisson_sc:" + m_tag};
}

std::optional<std::pair<std::string, std::string>> Keys::parse_side_key(std::string_view name) {
  const std::string_view head = name.ends_with('}') ? cut(name, ":{").before : name;
  const size_t mark = head.rfind(k_mark);
  if (mark == std::string_view::npos) {
    return std::nullopt;
  }
  std::pair<std::string, std::string> parts(head.substr(0, mark),
                                            head.substr(mark + k_mark.size()));
  const bool is_ours =
      !parts.second.contains(':') && Keys(parts.first).side_key(parts.second) == name;
  return is_ours ? std::optional(parts) : std::nullopt;
}

} // namespace dlock::redis
