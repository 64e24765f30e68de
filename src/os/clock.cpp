#include "os/clock.hpp"

#include "os/files.hpp"

#include <fcntl.h>

#include <array>

namespace dlock::os {

BootClock::time_point BootClock::now() {
  timespec time{};
  clock_gettime(CLOCK_BOOTTIME, &time);
  return time_point(std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec));
}

const std::string& boot_identity() {
  static const std::string identity = [] {
    const auto boot = read_file(AT_FDCWD, "/proc/sys/kernel/random/boot_id");
    // An older kernel has no time namespaces.
    const std::string offsets = read_file(AT_FDCWD, "/proc/self/timens_offsets").value_or("");
    const std::string_view ahead = trim(cut(offsets, "boottime").after.value_or(""));
    return boot ? cat(trim(*boot), "-", replace_all(ahead, " ", "")) : "";
  }();
  return identity;
}

timespec to_timespec(std::chrono::nanoseconds span) {
  return {.tv_sec = span / 1s, .tv_nsec = (span % 1s).count()};
}

std::string format_utc(std::chrono::system_clock::time_point time, const std::string& format) {
  // %s goes through mktime, which would read the fields in the local zone.
  const std::time_t seconds = std::chrono::system_clock::to_time_t(time);
  std::string portable;
  for (size_t i = 0; i < format.size(); i += format[i] == '%' ? 2U : 1U) {
    const std::string item = format.substr(i, format[i] == '%' ? 2 : 1);
    portable += item == "%s" ? std::to_string(seconds) : item;
  }
  std::tm fields{};
  gmtime_r(&seconds, &fields);
  std::array<char, 2048> text{};
  return {text.data(), std::strftime(text.data(), text.size(), portable.c_str(), &fields)};
}

std::optional<WallTime> parse_utc(const std::string& text, const char* format) {
  std::tm fields{};
  const char* const end = strptime(text.c_str(), format, &fields);
  return end != nullptr && *end == '\0'
             ? std::optional(WallTime(std::chrono::seconds(timegm(&fields))))
             : std::nullopt;
}

} // namespace dlock::os
