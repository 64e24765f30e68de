#pragma once

#include <string_view>
#include <vector>

namespace dlock::fuzz {

// A parser, and the properties that must hold for any input. A breach throws std::logic_error.
// libFuzzer drives these, and so does a seeded unit test.
struct Target {
  std::string_view name;
  void (*check)(std::string_view input);
  std::vector<std::string_view> seeds;
};

const std::vector<Target>& targets();

} // namespace dlock::fuzz
