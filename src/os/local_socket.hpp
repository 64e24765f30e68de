#pragma once

#include "os/descriptor.hpp"

#include <sys/types.h>

// Sockets with abstract names, which vanish with their last descriptor. Any user can connect to
// one, or take a name that is free. None of them blocks, and they keep message boundaries.
namespace dlock::os {

// Closed if the name is taken.
Fd bind_local_name(const std::string& name);

Fd listen_locally(const std::string& name);

// Closed if nobody is calling.
Fd accept_caller(const Fd& listener);

// Closed if nobody listens there.
Fd connect_locally(const std::string& name);

uid_t user_of_peer(const Fd& socket);

} // namespace dlock::os
