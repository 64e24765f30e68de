#include "lock/lock_state.hpp"

#include "base/text.hpp"

namespace dlock {

namespace {

constexpr std::string_view k_leftovers = "leftovers: ";

std::string in_brackets(const std::string& note) {
  return note.empty() ? "" : cat(" (", note, ")");
}

} // namespace

std::string leftovers_note(std::string_view processes) {
  return processes.empty() ? "" : cat(k_leftovers, processes);
}

std::string leftovers_in(std::string_view note) {
  return std::string(cut(note, k_leftovers).after.value_or(""));
}

std::string whereabouts(const Party& party) {
  return party.since ? cat(party.host, ":", party.pid) : party.owner;
}

std::string identify(const Party& party) {
  return cat(party.command, " (pid ", party.pid, " on ", party.host, ")");
}

std::string user_and_note(const Party& party) {
  return cat(party.user.empty() ? "" : ", as ", party.user, in_brackets(party.note));
}

std::string describe(const Party& holder, StoreTime time) {
  if (!holder.since) {
    return cat("another client (", holder.owner, ")");
  }
  const std::string age = rounded_duration(time - *holder.since);
  const std::string why = user_and_note(holder);
  if (!holder.leftovers.empty()) {
    return cat(holder.leftovers, " on ", holder.host, ", which ", holder.command,
               " left running, for ", age, why);
  }
  if (holder.finished) {
    return cat("the minimum hold of ", identify(holder), ", for another ",
               rounded_duration(holder.lease_left.value_or(0ms)), why);
  }
  return cat(identify(holder), " for ", age, why, holder.revoked ? ", which is being stopped" : "");
}

std::string describe(const Freeze& freeze, StoreTime time) {
  if (freeze.by.empty()) {
    return "someone whose record the store has lost";
  }
  return cat(freeze.by, os::format_utc(freeze.since, " since %Y-%m-%d %H:%M:%S UTC"),
             freeze.ends ? ", for another " + rounded_duration(*freeze.ends - time) : "",
             in_brackets(freeze.note));
}

std::string describe(const Revocation& revocation) {
  return (revocation.by.empty() ? "release --force" : revocation.by) + in_brackets(revocation.note);
}

} // namespace dlock
