#pragma once

#include "base/text.hpp"
#include "naming/json_path.hpp"

#include <chrono>

namespace dlock::naming {

struct Job {
  Strings words; // the command, then its arguments; empty where there is no command
  bool is_shell_text = false;
  // Read once, so that several <date>s agree.
  std::chrono::system_clock::time_point time = std::chrono::system_clock::now();
  mutable JsonDocuments documents{};
};

struct Value {
  std::string text;
  std::string missing; // why empty text will not do, if it will not
};

// The value of "1", "env:HOME", "--id.a.b" and so on. Throws a usage Error for an unknown source.
Value look_up(std::string_view source, const Job& job);

} // namespace dlock::naming
