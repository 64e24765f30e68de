#include "lock/backend.hpp"

namespace dlock {

std::string describe(const Busy& busy) {
  Strings reasons;
  if (busy.freeze) {
    reasons.push_back("frozen by " + describe(*busy.freeze, busy.time));
  }
  if (busy.holder) {
    reasons.push_back(cat("held by ", describe(*busy.holder, busy.time),
                          busy.holders > 1 ? cat(", and by ", busy.holders - 1, " more") : ""));
  }
  return reasons.empty() ? "busy: it is promised to an earlier waiter" : join(reasons, ", and ");
}

} // namespace dlock
