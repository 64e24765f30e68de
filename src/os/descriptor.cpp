#include "os/descriptor.hpp"

#include "base/error.hpp"
#include "base/log.hpp"
#include "os/files.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>

namespace dlock::os {

namespace {

constinit std::optional<std::vector<int>> g_inherited;
constinit std::optional<rlimit> g_inherited_limit;

std::vector<int> inheritable_descriptors() {
  auto open = numbered_entries(AT_FDCWD, "/proc/self/fd");
  if (!open) {
    throw Error(Fault::internal, cat("cannot list /proc/self/fd (", errno_text(errno), ")",
                                     errno == ENOENT ? "; mount /proc" : ""));
  }
  std::erase_if(*open, [](int fd) { return fd <= STDERR_FILENO || fcntl(fd, F_GETFD) != 0; });
  return std::move(*open);
}

// Reading and writing fail on it as they do on a closed descriptor.
int open_placeholder() {
  return open("/", O_PATH | O_CLOEXEC);
}

// Descriptors are handed out from below, so only the highest numbers are looked at.
size_t missing_descriptors(size_t count, rlim_t limit) {
  std::vector<pollfd> highest;
  for (auto fd = static_cast<int>(std::min<rlim_t>(limit, INT_MAX));
       fd > 0 && highest.size() < 2 * count;) {
    highest.push_back({--fd, 0, 0});
  }
  if (poll(highest.data(), highest.size(), 0) < 0) {
    throw system_error("poll");
  }
  return count - std::min<size_t>(count, static_cast<size_t>(std::ranges::count(highest, POLLNVAL,
                                                                                &pollfd::revents)));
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
  const auto receive = [socket](std::string& buffer, int flags) {
    ssize_t size = 0;
    // A peer that left our messages unread shows as one reset, ahead of its own last messages.
    do {
      size = recv(socket, buffer.data(), buffer.size(), MSG_DONTWAIT | flags);
    } while (size < 0 && errno == ECONNRESET);
    if (size < 0 && errno != EAGAIN) {
      throw system_error("recv");
    }
    buffer.resize(static_cast<size_t>(std::max<ssize_t>(size, 0)));
    return size >= 0;
  };
  std::string message;
  return receive(message, MSG_PEEK | MSG_TRUNC) && receive(message, 0) ? std::optional(message)
                                                                       : std::nullopt;
}

Event::Event() : m_fd(Fd::checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd")) {}

void Event::raise() {
  // Whoever waits for it may have no other reason to wake.
  constexpr int k_tries = 3;
  for (int tries = 0; tries < k_tries && eventfd_write(fd(), 1) != 0; ++tries) {
  }
}

bool Event::consume() {
  eventfd_t count = 0;
  return eventfd_read(fd(), &count) == 0;
}

SpareDescriptors::SpareDescriptors() {
  refill();
  if (m_spare.size() < k_count) {
    throw system_error("cannot set descriptors aside");
  }
}

void SpareDescriptors::lend(const std::function<void()>& work) {
  m_spare.clear();
  work();
  refill();
}

void SpareDescriptors::refill() {
  for (int fd = 0; m_spare.size() < k_count && (fd = open_placeholder()) >= 0;) {
    m_spare.emplace_back(fd);
  }
}

void ensure_free_descriptors(size_t count) {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) {
    throw system_error("getrlimit");
  }
  if (missing_descriptors(count, limit.rlim_cur) == 0) {
    return;
  }
  g_inherited_limit = limit;
  limit.rlim_cur = limit.rlim_max;
  if (setrlimit(RLIMIT_NOFILE, &limit) != 0) {
    throw system_error("cannot raise ulimit -n");
  }
  if (const size_t missing = missing_descriptors(count, limit.rlim_cur); missing > 0) {
    throw Error(Fault::internal,
                cat("too few descriptors are free to guard the job; raise ulimit -n from ",
                    limit.rlim_cur, " to ", limit.rlim_cur + missing, " or more"));
  }
}

void restore_descriptor_limit() {
  if (g_inherited_limit) {
    setrlimit(RLIMIT_NOFILE, &*g_inherited_limit);
  }
}

void reserve_standard_streams() {
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) {
    if (fcntl(fd, F_GETFD) < 0 && open_placeholder() < 0) {
      throw system_error("open /");
    }
  }
}

void note_inherited_descriptors() {
  g_inherited = inheritable_descriptors();
}

std::vector<int> library_descriptors() {
  std::vector<int> open = g_inherited ? inheritable_descriptors() : std::vector<int>();
  std::erase_if(open, [](int fd) { return std::ranges::contains(*g_inherited, fd); });
  return open;
}

void prepare_to_let_go_of_caller() try {
  if (!g_inherited) {
    note_inherited_descriptors();
  }
} catch (const Error& error) {
  log::detail(error.what());
}

void let_go_of_caller() {
  [[maybe_unused]] const int result = chdir("/");
  silence(STDIN_FILENO);
  silence(STDOUT_FILENO);
  try {
    std::ranges::for_each(g_inherited ? *g_inherited : inheritable_descriptors(), silence);
  } catch (const Error& error) {
    log::detail(error.what());
  }
}

bool may_be_pipe(int fd) {
  struct stat status{};
  return fstat(fd, &status) != 0 || S_ISFIFO(status.st_mode);
}

void silence(int fd) {
  const Fd placeholder(open_placeholder());
  // Not stderr, whose number a connection must never get.
  if (dup3(placeholder.get(), fd, O_CLOEXEC) < 0 && fd != STDERR_FILENO) {
    close(fd);
  }
}

} // namespace dlock::os
