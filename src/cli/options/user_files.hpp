#pragma once

#include <optional>
#include <string>

// Files that people write by hand. Every problem with one is a usage Error.
namespace dlock::cli {

// The text without its byte-order mark; nothing if there is no such file.
std::optional<std::string> read_text_file(const std::string& path);

// The file's one line, without the blanks around it.
std::string read_password_file(const std::string& path);

} // namespace dlock::cli
