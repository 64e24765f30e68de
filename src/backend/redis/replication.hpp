#pragma once

#include "backend/redis/info.hpp"
#include "backend/redis/router.hpp"

namespace dlock::redis {

// The replicas that a write must wait for, by whatever means the server allows. Throws if none
// does.
size_t count_replicas(Router& router, Server& server, const Info& info, const Deadline& deadline);

// Returns once the script's last write on `server` would survive a failover. Throws a transient
// Error if that is not so yet, and another if the server will never show it.
void await_replication(Router& router, Server& server, const Info& info, const Deadline& deadline);

} // namespace dlock::redis
