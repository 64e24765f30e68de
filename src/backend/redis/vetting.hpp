#pragma once

#include "backend/redis/info.hpp"
#include "backend/redis/router.hpp"

// What must be known of a server before its word is trusted. What it will not say is not assumed.
namespace dlock::redis {

// From the script's reply, or else asked for outside, which some providers allow instead.
Info learn_about(Router& router, Server& server, const Reply& reply, const Deadline& deadline);

// Why a dedupe mark or a minimum hold may be missing, and the cure; empty if none can be.
std::string why_marks_may_be_lost(const Info& info);

// These throw unless the reply can be relied on. The first returns how long a holder that a restart
// has made the server forget may still need to stop.
Duration vet_grant(Router& router, Server& server, const Claim& claim, const Reply& reply,
                   const Deadline& deadline);
void vet_freeze(Router& router, Server& server, const Reply& reply, const Deadline& deadline);
void vet_renewal(Router& router, Server& server, const Reply& reply, const Deadline& deadline);

} // namespace dlock::redis
