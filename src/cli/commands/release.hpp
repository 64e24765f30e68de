#pragma once

#include "cli/options/settings.hpp"
#include "lock/claim.hpp"

namespace dlock::cli {

// Ends a block's hold, through its guardian if it has one on this host.
RunResult release_block(const Settings& settings, const std::vector<Claim>& claims,
                        int exit_status);

// `release --force`.
Exit revoke(const Settings& settings);

} // namespace dlock::cli
