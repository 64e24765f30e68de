#pragma once

#include "backend/redis/router.hpp"

namespace dlock::redis {

// Tries the wake-ups, and checks version, eviction, persistence and replicas of every primary.
std::vector<Finding> diagnose_servers(Router& router, const Claim& trial, const Deadline& deadline);

} // namespace dlock::redis
