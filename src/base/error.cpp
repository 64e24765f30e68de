#include "base/error.hpp"

#include <cerrno>
#include <system_error>

namespace dlock {

Error system_error(const std::string& what, Fault fault) {
  return {fault, what + ": " + errno_text(errno)};
}

std::string errno_text(int code) {
  return std::generic_category().message(code);
}

} // namespace dlock
