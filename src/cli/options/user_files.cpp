#include "cli/options/user_files.hpp"

#include "base/error.hpp"
#include "os/files.hpp"

#include <fcntl.h>

#include <cerrno>

namespace dlock::cli {

std::optional<std::string> read_text_file(const std::string& path) {
  constexpr size_t k_largest = size_t{1024} * 1024;
  constexpr std::string_view k_byte_order_mark = "\xEF\xBB\xBF";
  const auto text = os::read_file(AT_FDCWD, path, k_largest + 1);
  if (!text) {
    const int problem = errno;
    if (problem == ENOENT || problem == ENOTDIR) {
      return std::nullopt;
    }
    throw Error(Fault::usage, cat("cannot read ", quote(path), ": ", errno_text(problem),
                                  "; it must be a file that this user may read"));
  }
  if (text->size() > k_largest) {
    throw Error(Fault::usage, quote(path) + " is past the limit of 1 MiB; check the path");
  }
  if (text->contains('\0')) {
    throw Error(Fault::usage, quote(path) + " holds NUL bytes, as UTF-16 does; save it as UTF-8");
  }
  return text->substr(text->starts_with(k_byte_order_mark) ? k_byte_order_mark.size() : 0);
}

std::string read_password_file(const std::string& path) {
  const auto text = read_text_file(path);
  if (!text) {
    throw Error(Fault::usage, cat("the password file ", quote(path), " does not exist"));
  }
  const std::string_view password = trim(*text);
  if (password.empty() || password.find_first_of("\r\n") != std::string_view::npos) {
    throw Error(Fault::usage, cat("the password file ", quote(path), " has ",
                                  password.empty() ? "no text" : "several lines",
                                  "; it must hold the password alone"));
  }
  return std::string(password);
}

} // namespace dlock::cli
