#pragma once

#include "os/deadline.hpp"
#include "os/descriptor.hpp"

#include <sys/socket.h>

#include <compare>
#include <string>
#include <vector>

namespace dlock::net {

// A TCP address, or with port 0 the path of a Unix socket.
struct Address {
  std::string host;
  int port = 0;

  std::string text() const;
  auto operator<=>(const Address&) const = default;
};

struct SocketAddress {
  sockaddr_storage storage{};
  socklen_t size = 0;

  std::string numeric_host() const;
  std::string bytes() const { return {reinterpret_cast<const char*>(&storage), size}; }
};

// Whether the descriptor is a socket that is connected, or connecting, to the address of these
// bytes.
bool leads_to(const os::Fd& socket, const std::string& address);

// Asks the resolver afresh on every call, and gives up on it at the deadline.
// Throws an Error whose text is the bare cause.
std::vector<SocketAddress> resolve(const Address& address, const Deadline& deadline);

// A non-blocking stream socket. Throws an Error whose text is the bare cause.
os::Fd connect_to(const Address& address, const Deadline& deadline, int family = AF_UNSPEC);

} // namespace dlock::net
