#pragma once

#include "backend/redis/router.hpp"

namespace dlock::redis {

// Returns once the script's last write on `server` would survive a failover, and throws a transient
// Error if that cannot be shown. `reply` is the script's, which counts the replicas.
void await_replication(Router& router, Server& server, const Reply& reply,
                       const Deadline& deadline);

} // namespace dlock::redis
