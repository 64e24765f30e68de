#pragma once

#include "backend/redis/client/protocol.hpp"
#include "lock/claim.hpp"
#include "lock/lock_state.hpp"
#include "lock/outcome.hpp"

namespace dlock::redis {

// One call of a script from lua/.
class Request {
public:
  Request(std::string_view operation, const std::string& key, const std::string& owner = "");
  Request(std::string_view operation, const Claim& claim);

  // Zero, false and empty values are left out, which the script reads as nil.
  Request& with(std::string_view name, std::string value);
  Request& with(std::string_view name, int64_t value);
  Request& with(std::string_view name, Duration value) { return with(name, value.count()); }
  Request& flag(std::string_view name, bool value) { return with(name, value ? 1 : 0); }
  Request& with(const ReleaseReport& report);
  Request& with(const Revocation& revocation);

  // Adds the keys that the script has asked for, since they depend on who holds the lock.
  Request& declare(const Reply& names);

  const std::string& key() const { return m_key; }

  // EVALSHA or EVAL.
  Command command(bool cached) const;

private:
  std::string m_operation;
  std::string m_key;
  Strings m_words;
};

Counters read_counters(const Reply& state);
ScheduleText read_schedule(const Reply& reply);
std::optional<Freeze> read_freeze(const Reply& reply);
Party read_party(const Reply& reply, StoreTime time);
LockState read_lock_state(const std::string& key, const Reply& reply);

} // namespace dlock::redis
