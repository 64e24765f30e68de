#pragma once

#include "backend/redis/router.hpp"
#include "lock/backend.hpp"

namespace dlock::redis {

// Scans every primary in small steps, so that no server is held up.
std::vector<LockState> list_locks(Router& router, const ListQuery& query, Duration patience);

} // namespace dlock::redis
