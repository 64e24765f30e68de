#pragma once

#include "base/text.hpp"
#include "os/descriptor.hpp"

#include <optional>
#include <string>
#include <vector>

namespace dlock::os {

// Up to `limit` bytes from the current position, or nothing with errno set.
std::optional<std::string> read_all(int fd, size_t limit = SIZE_MAX);

// The same for a path, which may be relative to the folder `at`.
std::optional<std::string> read_file(int at, const std::string& path, size_t limit = SIZE_MAX);

// Whether the path is a plain file, and will lead to the same place once our descriptors differ.
bool can_be_read_again(const std::string& path);

// Waits for room, even on a descriptor that someone has made non-blocking. False with errno set if
// not everything could be written.
bool write_all(int fd, std::string_view bytes);

// The same for a descriptor in append mode, but takes back a part that did not all fit.
bool append_whole(int fd, std::string_view bytes);

// Closed, with errno set, on failure.
Fd open_folder(int at, const std::string& path);

// The names in a folder, or nothing with errno set.
std::optional<Strings> entries(int at, const char* path);
std::optional<std::vector<int>> numbered_entries(int at, const char* path);

// The same, but at most `count`, from a position that an earlier call gave. That is 0 after the
// last.
std::optional<Strings> some_entries(int folder, int64_t& position, size_t count);

// The same file from any working directory. Empty stays empty.
std::string absolute_path(const std::string& path);

} // namespace dlock::os
