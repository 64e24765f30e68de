#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace dlock::os {

// Owns a file descriptor. Every one that dlock opens is close-on-exec.
class Fd {
public:
  Fd() = default;
  explicit Fd(int fd) : m_fd(fd) {}
  Fd(Fd&& other) noexcept : m_fd(std::exchange(other.m_fd, -1)) {}
  Fd& operator=(Fd&& other) noexcept;
  ~Fd() { close(); }

  // Takes the result of a system call; throws if that failed.
  static Fd checked(int fd, const char* call);

  int get() const { return m_fd; }
  explicit operator bool() const { return m_fd >= 0; }
  void close();

private:
  int m_fd = -1;
};

// Connected sockets that keep message boundaries.
std::pair<Fd, Fd> socket_pair();

// Never waits. False, with errno set, if the peer is gone or takes no more.
bool send_message(int socket, std::string_view message);

// The next message without waiting for one; empty once the peer is gone. Throws if it cannot
// tell.
std::optional<std::string> receive_message(int socket);

// A flag that poll can wait for.
class Event {
public:
  Event();
  int fd() const { return m_fd.get(); }
  void raise();
  bool consume();

private:
  Fd m_fd;
};

// Descriptors that are kept open only to be closed when some are needed.
class SpareDescriptors {
public:
  static constexpr size_t k_count = 5;

  SpareDescriptors();

  // Frees them while `work` runs.
  void lend(const std::function<void()>& work);

private:
  void refill();

  std::vector<Fd> m_spare;
};

// Throws unless this process can open that many more, raising its soft limit if need be.
void ensure_free_descriptors(size_t count);

// Undoes that, for the command.
void restore_descriptor_limit();

// Occupies closed standard streams, which the command still finds closed, so that no connection of
// ours becomes "stderr".
void reserve_standard_streams();

// What the caller passed down is normally told from ours by not being close-on-exec. Call this
// before using a library that leaves that flag off its own descriptors.
void note_inherited_descriptors();

// What such a library has open now.
std::vector<int> library_descriptors();

// Lets go of what the caller passed down, stderr aside, so that pipelines see end of file and no
// file system is kept busy. A failure endangers no job, and is passed over.
void let_go_of_caller();
// Before a thread starts, whose libraries' files could otherwise be taken for the caller's.
void prepare_to_let_go_of_caller();

bool may_be_pipe(int fd);

// Lets go of what a descriptor refers to, but keeps its number from meaning anything else.
void silence(int fd);

} // namespace dlock::os
