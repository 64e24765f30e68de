#include "lock/shared_rules.hpp"

namespace dlock {

namespace {

Error refusal(const Claim& claim, std::string_view reason) {
  return {Fault::unsuitable, cat(quote(claim.key), " ", reason)};
}

} // namespace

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

} // namespace dlock
