#pragma once

#include "cli/options/settings.hpp"
#include "lock/claim.hpp"
#include "schedule/health.hpp"

namespace dlock::cli {

// Gives the claim the tick that this run belongs to, if it has --schedule.
void read_tick(const Settings& settings, Claim& claim);

schedule::Leeway read_leeway(const Settings& settings);

} // namespace dlock::cli
