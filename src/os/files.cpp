#include "os/files.hpp"

#include "os/deadline.hpp"
#include "os/host.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>

namespace dlock::os {

namespace {

std::optional<Strings> read_entries(const Fd& folder, int64_t& position, size_t count) {
  Strings names;
  alignas(dirent64) std::array<char, 4096> block; // NOLINT(*-member-init)
  ssize_t size = -1;
  while (folder && (size = getdents64(folder.get(), block.data(), block.size())) > 0) {
    for (const char* next = block.data(); next < block.data() + size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(next);
      const std::string_view name = entry->d_name;
      if (name != "." && name != "..") {
        names.emplace_back(name);
      }
      position = entry->d_off;
      if (names.size() == count) {
        return names;
      }
      next += entry->d_reclen;
    }
  }
  position = 0;
  return size == 0 ? std::optional(std::move(names)) : std::nullopt;
}

} // namespace

std::optional<std::string> read_all(int fd, size_t limit) {
  std::string content;
  std::array<char, 4096> block; // NOLINT(*-member-init)
  while (content.size() < limit) {
    const ssize_t size = read(fd, block.data(), std::min(block.size(), limit - content.size()));
    if (size < 0) {
      return std::nullopt;
    }
    if (size == 0) {
      break;
    }
    content.append(block.data(), static_cast<size_t>(size));
  }
  return content;
}

std::optional<std::string> read_file(int at, const std::string& path, size_t limit) {
  const Fd file(openat(at, path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY));
  return file ? read_all(file.get(), limit) : std::nullopt;
}

bool can_be_read_again(const std::string& path) {
  struct stat status{};
  return !path.starts_with("/dev/fd/") && !path.starts_with("/dev/std") &&
         !path.starts_with("/proc/") && stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode);
}

bool write_all(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t size = write(fd, bytes.data(), bytes.size());
    if (size >= 0) {
      bytes.remove_prefix(static_cast<size_t>(size));
    } else if (errno != EAGAIN || !wait_for(fd, POLLOUT, {})) {
      return false;
    }
  }
  return true;
}

bool append_whole(int fd, std::string_view bytes) {
  const ssize_t size = write(fd, bytes.data(), bytes.size());
  const off_t end = size > 0 && size < std::ssize(bytes) ? lseek(fd, 0, SEEK_CUR) : -1;
  if (end < 0) {
    return size >= 0 && write_all(fd, bytes.substr(static_cast<size_t>(size)));
  }
  // Not if someone has appended since.
  if (lseek(fd, 0, SEEK_END) == end) {
    [[maybe_unused]] const int result = ftruncate(fd, end - size);
  }
  errno = ENOSPC;
  return false;
}

Fd open_folder(int at, const std::string& path) {
  return Fd(openat(at, path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

std::optional<Strings> entries(int at, const char* path) {
  int64_t position = 0;
  return read_entries(open_folder(at, path), position, SIZE_MAX);
}

std::optional<Strings> some_entries(int folder, int64_t& position, size_t count) {
  const Fd own = open_folder(folder, ".");
  lseek(own.get(), position, SEEK_SET); // at worst it starts over
  return read_entries(own, position, count);
}

std::optional<std::vector<int>> numbered_entries(int at, const char* path) {
  const auto names = entries(at, path);
  if (!names) {
    return std::nullopt;
  }
  std::vector<int> numbers;
  for (const std::string& name : *names) {
    if (const auto number = to_integer(name)) {
      numbers.push_back(static_cast<int>(*number));
    }
  }
  return numbers;
}

std::string absolute_path(const std::string& path) {
  return path.empty() || path.starts_with('/') ? path : cat(working_directory(), "/", path);
}

} // namespace dlock::os
