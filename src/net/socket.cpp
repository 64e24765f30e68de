#include "net/socket.hpp"

#include "base/error.hpp"
#include "base/text.hpp"
#include "os/name_service.hpp"

#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/un.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <memory>
#include <thread>

namespace dlock::net {

namespace {

template <typename Specific>
SocketAddress generic(const Specific& specific) {
  SocketAddress address{.size = sizeof specific};
  std::memcpy(&address.storage, &specific, sizeof specific);
  return address;
}

std::optional<SocketAddress> literal(const Address& address) {
  if (address.port == 0) {
    sockaddr_un local{.sun_family = AF_UNIX};
    address.host.copy(local.sun_path, sizeof local.sun_path - 1);
    return generic(local);
  }
  const uint16_t port = htons(static_cast<uint16_t>(address.port));
  sockaddr_in v4{.sin_family = AF_INET, .sin_port = port};
  if (inet_pton(AF_INET, address.host.c_str(), &v4.sin_addr) == 1) {
    return generic(v4);
  }
  return std::nullopt;
}

// Shared with its thread, which may outlive the caller's patience.
struct LookUp {
  os::Event finished;
  std::atomic<int> status{EAI_AGAIN};
  std::vector<SocketAddress> found;

  void run(const Address& address) {
    const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    addrinfo* list = nullptr;
    const int result = getaddrinfo(address.host.c_str(), cat(address.port).c_str(), &hints, &list);
    if (result == 0) {
      for (const addrinfo* item = list; item != nullptr; item = item->ai_next) {
        found.push_back({.size = item->ai_addrlen});
        std::memcpy(&found.back().storage, item->ai_addr, item->ai_addrlen);
      }
      freeaddrinfo(list);
    }
    status = result;
    finished.raise();
  }
};

// Returns 0 or an errno value.
int finish_connecting(int socket, const SocketAddress& address, const Deadline& deadline) {
  const auto* target = reinterpret_cast<const sockaddr*>(&address.storage);
  while (connect(socket, target, address.size) != 0) {
    if (errno == EINPROGRESS) {
      int problem = ETIMEDOUT;
      socklen_t size = sizeof problem;
      if (os::wait_for(socket, POLLOUT, deadline)) {
        getsockopt(socket, SOL_SOCKET, SO_ERROR, &problem, &size);
      }
      return problem;
    }
    // EAGAIN: a Unix socket's backlog is full, and poll cannot wait for room.
    if (errno != EAGAIN || deadline.passed()) {
      return errno;
    }
    os::sleep_until(deadline.within(5ms));
  }
  return 0;
}

} // namespace

std::string Address::text() const {
  if (port == 0) {
    return host;
  }
  return host.contains(':') ? cat("[", host, "]:", port) : cat(host, ":", port);
}

std::string SocketAddress::numeric_host() const {
  std::array<char, NI_MAXHOST> host{};
  getnameinfo(reinterpret_cast<const sockaddr*>(&storage), size, host.data(), host.size(), nullptr,
              0, NI_NUMERICHOST);
  return host.data();
}

// Unlike getpeername, this option answers before the connection is made.
bool leads_to(const os::Fd& socket, const std::string& address) {
  SocketAddress peer{.size = static_cast<socklen_t>(address.size())};
  return getsockopt(socket.get(), SOL_SOCKET, SO_PEERNAME, &peer.storage, &peer.size) == 0 &&
         peer.bytes() == address;
}

std::vector<SocketAddress> resolve(const Address& address, const Deadline& deadline) {
  if (const auto known = literal(address)) {
    return {*known};
  }
  os::confine_name_service();
  const auto look_up = std::make_shared<LookUp>();
  std::thread([look_up, address] { look_up->run(address); }).detach();
  os::wait_for(look_up->finished.fd(), POLLIN, deadline);
  if (const int status = look_up->status; status != 0) {
    throw Error(status == EAI_AGAIN ? Fault::transient : Fault::unavailable, gai_strerror(status));
  }
  return look_up->found;
}

os::Fd connect_to(const Address& address, const Deadline& deadline, int family) {
  std::vector<SocketAddress> candidates = resolve(address, deadline);
  std::erase_if(candidates, [&](const SocketAddress& candidate) {
    return family != AF_UNSPEC && address.port != 0 && candidate.storage.ss_family != family;
  });
  size_t untried = candidates.size();
  int problem = EAFNOSUPPORT;
  for (const SocketAddress& candidate : candidates) {
    os::Fd stream(
        socket(candidate.storage.ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    problem = stream ? finish_connecting(stream.get(), candidate, deadline.share(untried)) : errno;
    if (problem == 0) {
      const int on = 1;
      setsockopt(stream.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
      return stream;
    }
    --untried;
  }
  const Fault fault = problem == EACCES      ? Fault::denied
                      : problem == ETIMEDOUT ? Fault::transient
                                             : Fault::unavailable;
  throw Error(fault, errno_text(problem));
}

} // namespace dlock::net
