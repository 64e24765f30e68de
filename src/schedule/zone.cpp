#include "schedule/zone.hpp"

#include "base/error.hpp"
#include "os/clock.hpp"
#include "os/files.hpp"
#include "os/host.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

namespace dlock::schedule {

namespace {

constexpr const char* k_host_file = "/etc/localtime";
constexpr const char* k_utc_rule = "UTC0";

std::string database() {
  const std::string folder = os::environment_variable("TZDIR").value_or("");
  return folder.empty() ? "/usr/share/zoneinfo" : os::absolute_path(folder);
}

// Nothing in it can lead out of the database.
bool is_plain(std::string_view text, std::string_view signs) {
  const auto is_allowed = [signs](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || signs.contains(c);
  };
  return !text.empty() && !text.starts_with('/') && !text.starts_with(':') &&
         std::ranges::all_of(text, is_allowed);
}

// In the letter case of the database. Empty if it has no such name.
std::string spelling_of(std::string_view name) {
  Strings parts;
  for (const std::string_view part : split(name, '/')) {
    const Strings known =
        os::entries(AT_FDCWD, cat(database(), "/", join(parts, "/")).c_str()).value_or(Strings());
    const auto found = std::ranges::find(known, to_lower(part), to_lower);
    if (found == known.end()) {
      return "";
    }
    parts.push_back(*found);
  }
  return join(parts, "/");
}

} // namespace

// The file ends with the rule, on a line of its own.
std::optional<Zone> Zone::in_file(const std::string& path, std::string name) {
  constexpr size_t k_largest = size_t{256} * 1024;
  const std::string bytes = os::read_file(AT_FDCWD, path, k_largest).value_or("");
  if (!bytes.starts_with("TZif") || !bytes.ends_with('\n')) {
    return std::nullopt;
  }
  const size_t start = bytes.rfind('\n', bytes.size() - 2) + 1;
  return Zone(std::move(name), bytes.substr(start, bytes.size() - 1 - start), ":" + path);
}

Zone Zone::named(std::string_view name) {
  const std::string typed = replace_all(trim(name), " ", "_");
  if (const std::string lower = to_lower(typed);
      lower == "utc" || lower == "etc/utc" || lower == "z") {
    return {"UTC", k_utc_rule, k_utc_rule};
  }
  // These are in the database too, but count leap seconds, or are another zone on each host.
  if (is_plain(typed, "/_+-") && !to_lower(typed).starts_with("right/") &&
      to_lower(typed) != "localtime") {
    if (auto zone = in_file(cat(database(), "/", typed), typed)) {
      return *zone;
    }
    const std::string proper = spelling_of(typed);
    if (auto zone = in_file(cat(database(), "/", proper), proper)) {
      return *zone;
    }
  }
  if (!in_file(database() + "/Europe/London", "")) {
    throw Error(Fault::usage, cat("there is no zone database in ", database(), " to find ",
                                  quote(typed), " in; install the package tzdata"));
  }
  throw Error(
      Fault::usage,
      cat(quote(typed), " is not a zone; write it as Europe/London, America/New_York or UTC"));
}

Zone Zone::of_host() {
  std::array<char, 512> target{};
  // So it is for libc, and so for cron.
  if (readlink(k_host_file, target.data(), target.size() - 1) < 0 && errno == ENOENT) {
    return named("UTC");
  }
  const std::string name(cut(target.data(), "zoneinfo/").after.value_or(""));
  if (auto zone = in_file(k_host_file, name)) {
    // A container's link keeps its name when the host's file is mounted over it.
    zone->m_name = name.ends_with("UTC") && zone->m_rule != k_utc_rule ? "" : name;
    return *zone;
  }
  throw Error(Fault::usage, cat("this host's zone, ", k_host_file,
                                ", cannot be read; install the package tzdata, or give --tz"));
}

Zone Zone::recalled(const std::string& name, const std::string& rule) {
  // Not if this host's database is older or newer.
  if (auto zone = is_plain(name, "/_+-") ? in_file(cat(database(), "/", name), name) : std::nullopt;
      zone && zone->rule() == rule) {
    return *zone;
  }
  if (!is_plain(rule, "/+-<>,:.") || cut(rule, "..").after) {
    throw Error(Fault::unsuitable,
                cat("the zone on record, ", quote(name), ", cannot be read; give --tz"));
  }
  return {name, rule, rule};
}

Zone::InForce::InForce(const Zone& zone) : m_callers(os::environment_variable("TZ")) {
  setenv("TZ", zone.m_setting.c_str(), 1);
  tzset();
}

Zone::InForce::~InForce() {
  m_callers ? setenv("TZ", m_callers->c_str(), 1) : unsetenv("TZ");
}

std::chrono::seconds Zone::InForce::offset(Time time) {
  const std::time_t seconds = time.time_since_epoch().count();
  std::tm fields{};
  localtime_r(&seconds, &fields);
  return std::chrono::seconds(fields.tm_gmtoff);
}

std::string ZonedTicks::format(Time time) {
  const std::chrono::seconds ahead = offset(time);
  return os::format_utc(time + ahead, "%Y-%m-%dT%H:%M:%S") +
         (ahead == 0s
              ? "Z"
              : os::format_utc(Time(std::chrono::abs(ahead)), ahead > 0s ? "+%H:%M" : "-%H:%M"));
}

} // namespace dlock::schedule
