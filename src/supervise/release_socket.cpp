#include "supervise/release_socket.hpp"

#include "base/text.hpp"
#include "os/deadline.hpp"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <utility>

namespace dlock {

namespace {

// `attach` is bind or connect.
os::Fd open_socket(const std::string& owner, int flags,
                   int (*attach)(int, const sockaddr*, socklen_t)) {
  os::Fd socket =
      os::Fd::checked(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | flags, 0), "socket");
  sockaddr_un address{.sun_family = AF_UNIX};
  const size_t size = offsetof(sockaddr_un, sun_path) + 1 +
                      owner.copy(address.sun_path + 1, sizeof address.sun_path - 1);
  if (attach(socket.get(), reinterpret_cast<const sockaddr*>(&address),
             static_cast<socklen_t>(size)) != 0) {
    return {};
  }
  return socket;
}

ucred peer_of(const os::Fd& socket) {
  ucred peer{.uid = static_cast<uid_t>(-1)};
  socklen_t size = sizeof peer;
  getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer;
}

// Any user can connect to an abstract socket, or take a name that has become free.
bool is_trusted(const ucred& peer) {
  return peer.uid == 0 || peer.uid == geteuid();
}

} // namespace

void ReleaseSocket::Request::answer(const RunResult& result) const {
  os::send_message(peer.get(), result.encode());
}

ReleaseSocket::ReleaseSocket(const std::string& owner)
    : m_listener(open_socket(owner, SOCK_NONBLOCK, bind)) {
  if (!m_listener || listen(m_listener.get(), SOMAXCONN) != 0) {
    throw system_error("cannot listen for the release");
  }
}

std::optional<ReleaseSocket::Request> ReleaseSocket::next() {
  if (!m_caller) {
    os::Fd peer(accept4(m_listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
    const ucred credentials = peer_of(peer);
    if (!is_trusted(credentials)) {
      return std::nullopt;
    }
    m_caller = {std::move(peer), credentials.pid};
  }
  const auto message = os::receive_message(m_caller->peer.get());
  if (!message) {
    return std::nullopt;
  }
  auto request = std::exchange(m_caller, std::nullopt);
  const auto status = to_integer(*message);
  request->exit_status = static_cast<int>(status.value_or(0));
  return status ? std::move(request) : std::nullopt;
}

std::optional<RunResult> ReleaseSocket::ask(const std::string& owner, int exit_status) {
  const os::Fd socket = open_socket(owner, 0, connect);
  if (!socket || !(geteuid() == 0 || is_trusted(peer_of(socket))) ||
      !os::send_message(socket.get(), cat(exit_status))) {
    return std::nullopt;
  }
  os::wait_for(socket.get(), POLLIN, {});
  const std::string answer = os::receive_message(socket.get()).value_or("");
  return answer.size() < sizeof(RunFacts) ? std::nullopt : std::optional(RunResult::decode(answer));
}

} // namespace dlock
