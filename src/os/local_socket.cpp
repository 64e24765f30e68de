#include "os/local_socket.hpp"

#include "base/error.hpp"

#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>

namespace dlock::os {

namespace {

// `attach` is bind or connect, and `refusal` the one errno value that is an answer.
Fd open_socket(const std::string& name, int (*attach)(int, const sockaddr*, socklen_t),
               int refusal) {
  Fd socket =
      Fd::checked(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "socket");
  sockaddr_un address{.sun_family = AF_UNIX};
  const size_t size = offsetof(sockaddr_un, sun_path) + 1 +
                      name.copy(address.sun_path + 1, sizeof address.sun_path - 1);
  if (attach(socket.get(), reinterpret_cast<const sockaddr*>(&address),
             static_cast<socklen_t>(size)) == 0) {
    return socket;
  }
  if (errno != refusal) {
    throw system_error("cannot use a local socket");
  }
  return {};
}

} // namespace

Fd bind_local_name(const std::string& name) {
  return open_socket(name, bind, EADDRINUSE);
}

Fd listen_locally(const std::string& name) {
  Fd listener = bind_local_name(name);
  if (!listener || listen(listener.get(), SOMAXCONN) != 0) {
    throw system_error("cannot listen on a local socket");
  }
  return listener;
}

Fd accept_caller(const Fd& listener) {
  Fd caller(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (!caller && errno != EAGAIN && errno != ECONNABORTED) {
    throw system_error("cannot accept on a local socket");
  }
  return caller;
}

Fd connect_locally(const std::string& name) {
  return open_socket(name, connect, ECONNREFUSED);
}

uid_t user_of_peer(const Fd& socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) {
    throw system_error("cannot tell whose local socket this is");
  }
  return peer.uid;
}

} // namespace dlock::os
