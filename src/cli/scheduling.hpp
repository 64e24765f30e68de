#pragma once

#include "cli/options/settings.hpp"
#include "lock/claim.hpp"

namespace dlock::cli {

// Gives the claim the tick that this run belongs to, if it has --schedule.
void read_tick(const Settings& settings, Claim& claim);

Duration read_late(const Settings& settings);

} // namespace dlock::cli
