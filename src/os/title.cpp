#include "os/title.hpp"

#include <sys/prctl.h>

#include <algorithm>
#include <cstring>
#include <string>

namespace dlock::os {

void set_process_title(std::string_view title, std::span<char*> argv) {
  prctl(PR_SET_NAME, std::string(title).c_str());
  if (argv.empty()) {
    return;
  }
  // The kernel lays the arguments out one after the other.
  const std::span area(argv.front(), argv.back() + std::strlen(argv.back()));
  std::ranges::fill(area, '\0');
  title.copy(area.data(), area.size());
}

} // namespace dlock::os
