#pragma once

#include "base/text.hpp"

namespace dlock::os {

// What /etc/nsswitch.conf says of one database.
struct NameSources {
  Strings words;        // of all its lines
  bool is_plain = true; // one line at most, which only lists sources

  // Throws if that cannot be found out.
  static NameSources of(std::string_view database);

  bool are_among(std::initializer_list<std::string_view> names) const;
};

// Keeps the C library of a self-contained build from loading the host's modules, which were made
// for another version of it. Call it before any look-up.
void confine_name_service();

} // namespace dlock::os
