#include "lock/lock_state.hpp"

#include "base/text.hpp"

namespace dlock {

std::string whereabouts(const Party& party) {
  return party.since ? cat(party.host, ":", party.pid) : party.owner;
}

std::string describe(const Party& holder, StoreTime time) {
  if (!holder.since) {
    return cat("another client (", holder.owner, ")");
  }
  const std::string who = cat(holder.command, " (pid ", holder.pid, " on ", holder.host, ")");
  if (holder.finished) {
    return cat("the minimum hold of ", who, ", for another ",
               rounded_duration(holder.lease_left.value_or(0ms)));
  }
  return cat(who, " for ", rounded_duration(time - *holder.since));
}

} // namespace dlock
