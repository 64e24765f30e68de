#pragma once

#include "base/text.hpp"
#include "net/socket.hpp"

#include <optional>

namespace dlock::redis {

// What a server says of itself in INFO. It is empty if the server would not say.
class Info {
public:
  struct Replica {
    net::Address address;
    int64_t offset = 0;
    bool is_loading = false; // its first copy, for which no job can wait
  };

  explicit Info(std::string_view text) : m_text(text.empty() ? "" : cat("\n", text)) {}

  explicit operator bool() const { return !m_text.empty(); }
  std::string_view operator[](std::string_view name) const;
  std::optional<int64_t> number(std::string_view name) const { return to_integer((*this)[name]); }

  std::vector<Replica> replicas() const;
  std::optional<size_t> replicas_online() const;

  // Whether it may have restarted within the time that a holder needs to stop.
  std::optional<bool> is_young() const;

  // Why the server may let two scripts overlap, with the cure; empty if nothing says that it does.
  std::string why_unordered() const;

  // Whether keys without an expiry are safe from eviction, and whether any key has been evicted.
  bool spares_lasting_keys() const;
  bool may_have_evicted() const;

private:
  std::string m_text;
};

// Whether a version such as 7.0.15 is at least that.
bool is_at_least(std::string_view version, int major, int minor);

} // namespace dlock::redis
