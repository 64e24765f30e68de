#include "base/duration.hpp"

#include "base/error.hpp"
#include "base/text.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>

namespace dlock {

namespace {

struct Unit {
  std::string_view name;
  Duration length;
};

constexpr std::array<Unit, 5> k_units{{{"d", 24h}, {"h", 1h}, {"m", 1min}, {"s", 1s}, {"ms", 1ms}}};

// As systemd, sleep and people write them.
constexpr std::array<std::pair<std::string_view, std::string_view>, 9> k_long_units{
    {{"day", "d"},
     {"hour", "h"},
     {"hr", "h"},
     {"minute", "m"},
     {"min", "m"},
     {"second", "s"},
     {"sec", "s"},
     {"millisecond", "ms"},
     {"msec", "ms"}}};

std::string_view short_unit(std::string_view name) {
  const std::string_view singular = name.substr(0, name.size() - (name.ends_with('s') ? 1 : 0));
  const auto* row =
      std::ranges::find(k_long_units, singular, [](auto& pair) { return pair.first; });
  return row != k_long_units.end() ? row->second : name;
}

std::string_view take_while(std::string_view& text, std::string_view characters) {
  const std::string_view taken = text.substr(0, text.find_first_not_of(characters));
  text = trim(text.substr(taken.size()));
  return taken;
}

} // namespace

Duration parse_duration(std::string_view text) {
  const auto malformed = [text] {
    return Error(Fault::usage,
                 quote(text) + " is not a duration; write it like 500ms, 1.5s, 2m, 1h30m or 7d");
  };
  const std::string lower = to_lower(trim(text));
  std::string_view rest = lower;
  const auto* allowed = k_units.begin(); // units must fall, so that "1s1s" is not taken for 2s
  double total_ms = 0;
  do {
    const std::string_view digits = take_while(rest, "0123456789.");
    std::string_view unit_name = short_unit(take_while(rest, "abcdefghijklmnopqrstuvwxyz"));
    if (unit_name.empty() && digits.size() == lower.size()) {
      unit_name = "s";
    }
    // Unlike from_chars, strtod needs no libm, whose loading would slow every run.
    const std::string number(digits);
    char* end = nullptr;
    const double amount = std::strtod(number.c_str(), &end);
    const auto* unit = std::ranges::find(allowed, k_units.end(), unit_name, &Unit::name);
    if (number.empty() || *end != '\0' || unit == k_units.end()) {
      throw malformed();
    }
    total_ms += amount * static_cast<double>(unit->length.count());
    allowed = unit + 1;
  } while (!rest.empty());

  const std::chrono::duration<double, std::milli> total(total_ms);
  if (total > k_longest_duration) {
    throw Error(Fault::usage,
                quote(text) + " is past the limit of " + format_duration(k_longest_duration));
  }
  // Zero often means "off", so a tiny amount must not round down to it.
  return std::max(std::chrono::round<Duration>(total), total_ms > 0 ? 1ms : 0ms);
}

std::string format_duration(Duration duration) {
  std::string text;
  for (const Unit& unit : k_units) {
    if (duration >= unit.length) {
      text += cat(duration / unit.length, unit.name);
      duration %= unit.length;
    }
  }
  return text.empty() ? "0s" : text;
}

std::string rounded_duration(Duration duration) {
  if (duration < 1s) {
    return cat(std::max(duration, 0ms).count(), "ms");
  }
  if (duration < 1min) {
    return cat(duration / 1s, ".", duration % 1s / 100ms, "s");
  }
  const auto* major =
      std::ranges::find_if(k_units, [duration](const Unit& u) { return duration >= u.length; });
  const auto* minor = major + 1;
  const auto remainder = duration % major->length / minor->length;
  return cat(duration / major->length, major->name, remainder < 10 ? "0" : "", remainder,
             minor->name);
}

} // namespace dlock
