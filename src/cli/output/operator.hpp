#pragma once

#include "base/log.hpp"
#include "cli/options/settings.hpp"
#include "cli/output/print.hpp"

namespace dlock::cli {

// A line on what was done to a lock. It keeps out of the way of JSON.
inline void tell_operator(const Settings& settings, const std::string& key,
                          const std::string& line) {
  if (settings.flag("json")) {
    log::warning(cat(key, ": ", line));
  } else if (!settings.flag("quiet")) {
    print(paragraph(cat(key, ": ", line)));
  }
}

} // namespace dlock::cli
