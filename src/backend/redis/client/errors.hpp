#pragma once

#include "base/error.hpp"
#include "net/socket.hpp"

// What a user is told when Redis fails.
namespace dlock::redis {

// Adds the address, and the cure where `cause` has none.
Error connection_error(const net::Address& address, const Error& cause,
                       bool is_default_url = false);

// For a refused AUTH or SELECT. Never repeats the reply, which may quote the password.
Error login_error(const net::Address& address, const std::string& command,
                  const std::string& reply);

Error reply_error(const net::Address& address, const std::string& reply);

// Whether an error reply means that this user, or this kind of server, lacks the command.
bool is_not_offered(const std::string& reply);

// For a well-formed reply that Redis would not have given.
Error foreign_reply_error(const net::Address& address);

} // namespace dlock::redis
