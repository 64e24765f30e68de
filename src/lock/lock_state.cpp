#include "lock/lock_state.hpp"

#include "base/text.hpp"

namespace dlock {

namespace {

constexpr std::string_view k_leftovers = "leftovers: ";

} // namespace

std::optional<std::string_view> Party::leftovers() const {
  return note.starts_with(k_leftovers) ? cut(note, k_leftovers).after : std::nullopt;
}

std::string leftovers_note(std::string_view processes) {
  return cat(k_leftovers, processes);
}

std::string whereabouts(const Party& party) {
  return party.since ? cat(party.host, ":", party.pid) : party.owner;
}

std::string describe(const Party& holder, StoreTime time) {
  if (!holder.since) {
    return cat("another client (", holder.owner, ")");
  }
  if (const auto processes = holder.leftovers()) {
    return cat(*processes, " on ", holder.host, ", which ", holder.command, " left running, for ",
               rounded_duration(time - *holder.since));
  }
  const std::string who = cat(holder.command, " (pid ", holder.pid, " on ", holder.host, ")");
  if (holder.finished) {
    return cat("the minimum hold of ", who, ", for another ",
               rounded_duration(holder.lease_left.value_or(0ms)));
  }
  return cat(who, " for ", rounded_duration(time - *holder.since));
}

} // namespace dlock
