#pragma once

#include "backend/redis/info.hpp"
#include "backend/redis/router.hpp"
#include "lock/backend.hpp"

// The waiter's side of lua/offers.lua. An offer is a grant that nobody vets, so it is only for a
// claim and a server that need no vetting.
namespace dlock::redis {

bool could_take_offer(Router& router, const Claim& claim);

// By what the first refusal on a connection says of the server.
bool may_trust_offers(const Server& server, const Info& info);

// The grant in a message, if it answers the request with that serial, and is news. The lock may
// have been lost since an older one, and from a slow store its renewal might not come in time.
std::optional<Grant> read_offer(std::string_view message, int64_t serial, Instant sent);

} // namespace dlock::redis
