#include "os/host.hpp"

#include "base/error.hpp"

#include <sys/ioctl.h>
#include <sys/random.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstdlib>

namespace dlock::os {

namespace {

std::optional<size_t> terminal_extent(int fd, unsigned short winsize::* extent, size_t usual) {
  winsize size{};
  if (ioctl(fd, TIOCGWINSZ, &size) != 0) {
    return std::nullopt;
  }
  return size.*extent > 0 ? size.*extent : usual;
}

} // namespace

std::string host_name() {
  utsname names{};
  uname(&names);
  return names.nodename;
}

std::string working_directory() {
  std::array<char, PATH_MAX> path{};
  if (getcwd(path.data(), path.size()) == nullptr) {
    throw system_error("cannot name the working directory", Fault::usage);
  }
  return path.data();
}

std::optional<std::string> environment_variable(const std::string& name) {
  const char* const value = std::getenv(name.c_str());
  return value != nullptr ? std::optional<std::string>(value) : std::nullopt;
}

std::string random_bytes(size_t count) {
  std::string bytes(count, '\0');
  if (getentropy(bytes.data(), count) != 0) {
    throw system_error("getentropy");
  }
  return bytes;
}

std::optional<size_t> terminal_width(int fd) {
  return terminal_extent(fd, &winsize::ws_col, 80);
}

std::optional<size_t> terminal_height(int fd) {
  return terminal_extent(fd, &winsize::ws_row, 24);
}

} // namespace dlock::os
