#pragma once

#include "backend/redis/router.hpp"

// Waiting for news from a server. Trouble ends a wait early; it is the next request that reports
// it.
namespace dlock::redis {

// Returns whether any of the channels is new, so that a message may have been missed.
bool subscribe(Router& router, Server& server, const Strings& channels, const Deadline& deadline);

// Has the server report changes to the keys that scripts read. Returns whether that is new.
bool track_keys(Router& router, Server& server, const Deadline& deadline);

struct Heard {
  std::string channel;
  std::string message;
};

// Waits for a message on any of the servers.
std::vector<Heard> await_messages(const std::vector<Server*>& servers, const Deadline& deadline);

} // namespace dlock::redis
