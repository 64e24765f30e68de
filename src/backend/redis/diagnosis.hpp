#pragma once

#include "backend/redis/router.hpp"
#include "lock/backend.hpp"

namespace dlock::redis {

// Version, rights, eviction, persistence and replicas of every primary.
std::vector<Finding> diagnose_servers(Router& router, const std::string& prefix,
                                      const Deadline& deadline);

} // namespace dlock::redis
