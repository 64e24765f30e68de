#include "backend/local/presence.hpp"

#include "os/files.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <charconv>

namespace dlock::local {

namespace {

// For a run whose bell cannot be watched: it is very young, or half dead.
constexpr Duration k_look_again = 20ms;

struct flock byte_of(const std::string& owner, short type) {
  constexpr size_t k_digits = 15;
  off_t offset = 0;
  const char* const end = owner.data() + owner.size();
  std::from_chars(end - std::min(k_digits, owner.size()), end, offset, 16);
  return {.l_type = type, .l_whence = SEEK_SET, .l_start = offset, .l_len = 1};
}

std::string bell_of(const std::string& owner) {
  return percent_encode(owner) + ".bell";
}

} // namespace

Presence::Presence(const Folder& folder)
    : m_folder(folder), m_holding(os::open_folder(folder.fd(), ".")) {
  if (!m_holding) {
    throw folder.failure("open", "");
  }
}

void Presence::announce(const std::string& owner) {
  struct flock byte = byte_of(owner, F_RDLCK);
  if (fcntl(m_holding.get(), F_OFD_SETLK, &byte) != 0) {
    throw m_folder.failure("lock", "");
  }
}

bool Presence::is_alive(const std::string& owner) const {
  struct flock byte = byte_of(owner, F_WRLCK);
  // A lock is invisible through the descriptor that holds it.
  return fcntl(m_folder.fd(), F_OFD_GETLK, &byte) != 0 || byte.l_type != F_UNLCK;
}

void Presence::ring(const std::string& owner) const {
  // Opened for reading too, so that a dead listener raises no SIGPIPE. A full bell has rung.
  [[maybe_unused]] const ssize_t written =
      write(m_folder.open_pipe(bell_of(owner), O_RDWR).get(), "!", 1);
}

void Presence::remove_bell(const std::string& owner) {
  m_folder.remove(bell_of(owner));
  m_bells.erase(owner);
}

bool Presence::install_bell(const std::string& owner) {
  os::Fd& bell = m_bells[owner];
  // The bell of a waiter that was stopped for long has been removed with its ticket.
  struct stat status{};
  return (!bell || (fstat(bell.get(), &status) == 0 && status.st_nlink == 0)) &&
         (bell = m_folder.create_pipe(bell_of(owner)));
}

void Presence::await(const std::string& owner, const Strings& watched, const Deadline& deadline) {
  if (install_bell(owner)) {
    return; // it may have been rung before it existed
  }
  const os::Fd& bell = m_bells[owner];
  constexpr size_t k_most_watched = 64;
  std::vector<os::Fd> others;
  std::vector<pollfd> events{{bell.get(), POLLIN, 0}};
  for (size_t i = 0; i < std::min(watched.size(), k_most_watched); ++i) {
    // The writing end of a pipe reports an error once it has no reader.
    events.push_back(
        {others.emplace_back(m_folder.open_pipe(bell_of(watched[i]), O_WRONLY)).get(), 0, 0});
  }
  const bool sees_all =
      std::ranges::none_of(events, [](const pollfd& event) { return event.fd < 0; });
  os::wait_for_any(events, sees_all ? deadline : deadline.within(k_look_again));
  constexpr size_t k_rings = 4096;
  os::read_all(bell.get(), k_rings);
}

} // namespace dlock::local
