#pragma once

#include <optional>
#include <string>

// Facts about where this process runs.
namespace dlock::os {

std::string host_name();
std::string working_directory();
std::optional<std::string> environment_variable(const std::string& name);
std::string random_bytes(size_t count);

// The size of the terminal behind a descriptor; nothing if it is not a terminal.
std::optional<size_t> terminal_width(int fd);
std::optional<size_t> terminal_height(int fd);

} // namespace dlock::os
