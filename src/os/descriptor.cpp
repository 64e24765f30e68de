#include "os/descriptor.hpp"

#include "base/error.hpp"
#include "os/files.hpp"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

namespace dlock::os {

namespace {

constinit std::optional<std::vector<int>> g_inherited;

std::vector<int> inheritable_descriptors() {
  std::vector<int> open = numbered_entries(AT_FDCWD, "/proc/self/fd");
  std::erase_if(open, [](int fd) { return fd <= STDERR_FILENO || fcntl(fd, F_GETFD) != 0; });
  return open;
}

} // namespace

Fd& Fd::operator=(Fd&& other) noexcept {
  std::swap(m_fd, other.m_fd);
  return *this;
}

Fd Fd::checked(int fd, const char* call) {
  if (fd < 0) {
    throw system_error(call);
  }
  return Fd(fd);
}

void Fd::close() {
  if (m_fd >= 0) {
    ::close(std::exchange(m_fd, -1));
  }
}

std::pair<Fd, Fd> socket_pair() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw system_error("socketpair");
  }
  return {Fd(ends[0]), Fd(ends[1])};
}

bool send_message(int socket, std::string_view message) {
  return send(socket, message.data(), message.size(), MSG_NOSIGNAL | MSG_DONTWAIT) >= 0;
}

std::optional<std::string> receive_message(int socket) {
  ssize_t size = 0;
  // A peer that left our messages unread shows as one reset, ahead of its own last messages.
  do {
    size = recv(socket, nullptr, 0, MSG_DONTWAIT | MSG_PEEK | MSG_TRUNC);
  } while (size < 0 && errno == ECONNRESET);
  if (size < 0) {
    return std::nullopt;
  }
  std::string message(static_cast<size_t>(size), '\0');
  while (recv(socket, message.data(), message.size(), MSG_DONTWAIT) < 0 && errno == ECONNRESET) {
  }
  return message;
}

Event::Event() : m_fd(Fd::checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd")) {}

void Event::raise() {
  eventfd_write(fd(), 1);
}

bool Event::consume() {
  eventfd_t count = 0;
  return eventfd_read(fd(), &count) == 0;
}

void reserve_standard_streams() {
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) {
    // O_PATH, so that reading and writing fail as they do on a closed descriptor.
    if (fcntl(fd, F_GETFD) < 0 && open("/", O_PATH | O_CLOEXEC) < 0) {
      throw system_error("open /");
    }
  }
}

void note_inherited_descriptors() {
  g_inherited = inheritable_descriptors();
}

std::vector<int> library_descriptors() {
  std::vector<int> open = g_inherited ? inheritable_descriptors() : std::vector<int>();
  std::erase_if(open, [](int fd) { return std::ranges::count(*g_inherited, fd) > 0; });
  return open;
}

void close_inherited_descriptors() {
  silence(STDIN_FILENO);
  silence(STDOUT_FILENO);
  for (const int fd : g_inherited ? *g_inherited : inheritable_descriptors()) {
    silence(fd); // not closed, so that its number never comes to mean something else
  }
}

void raise_descriptor_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

void silence(int fd) {
  const Fd null(open("/dev/null", O_RDWR | O_CLOEXEC));
  dup3(null.get(), fd, O_CLOEXEC);
}

} // namespace dlock::os
