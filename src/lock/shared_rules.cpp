#include "lock/shared_rules.hpp"

namespace dlock {

namespace {

Error refusal(const Claim& claim, std::string_view reason) {
  return {Fault::unsuitable, cat(quote(claim.key), " ", reason)};
}

} // namespace

Revocation displacement_by(const Claim& claim) {
  return {cat(claim.user, "@", claim.host),
          cat("superseded by ", claim.command, ", pid ", claim.pid, claim.note.empty() ? "" : ": ",
              claim.note)};
}

Error wrong_size(const Claim& claim, std::optional<int64_t> held_with) {
  if (!held_with) {
    return refusal(claim,
                   "is held as a lock, so it cannot be a semaphore too; choose another name");
  }
  if (claim.permits == 0) {
    return refusal(
        claim,
        "is a semaphore, so it cannot be a lock too; give --permits, or choose another name");
  }
  return refusal(claim, cat("is a semaphore of ", *held_with, " permits, not ", claim.permits,
                            "; use the same --permits everywhere"));
}

Error write_inside_read(const Claim& claim) {
  return refusal(claim, "is held for reading by the job around this one, so it cannot be taken for "
                        "writing; take it for writing outside");
}

Error tick_is_ahead(const Claim& claim, const Tick& tick, WallTime store_time) {
  return refusal(claim, cat("has the tick ", tick.text, " by this host's clock, which is ",
                            (tick.time - store_time) / 1min,
                            " minutes ahead of the store's; set both clocks right"));
}

Error other_zone(const Claim& claim, const Tick& tick, const ScheduleText& on_record) {
  return refusal(claim, cat("is scheduled in the zone ", quote(on_record.zone_label()),
                            ", which has other ticks than this host's, ",
                            quote(tick.schedule.zone_label()),
                            "; give every host's scheduler one zone, and name it with --tz"));
}

} // namespace dlock
