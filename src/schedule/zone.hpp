#pragma once

#include "schedule/ticks.hpp"

namespace dlock::schedule {

// A time zone, as libc reads it.
class Zone {
public:
  // Both throw a usage Error where libc would silently take UTC.
  static Zone named(std::string_view name);
  static Zone of_host();

  // One that another host has written down: by its name if it has one that is known here.
  static Zone recalled(const std::string& name, const std::string& rule);

  // Empty for a host's that is a nameless file.
  const std::string& name() const { return m_name; }
  // Its present rule, as a value for TZ that needs no database.
  const std::string& rule() const { return m_rule; }

  // libc has one zone at a time, and takes it from the environment, which the job must not see.
  class InForce {
  public:
    explicit InForce(const Zone& zone);
    InForce(const InForce&) = delete;
    InForce& operator=(const InForce&) = delete;
    ~InForce();

    static std::chrono::seconds offset(Time time);

  private:
    std::optional<std::string> m_callers;
  };

private:
  Zone(std::string name, std::string rule, std::string setting)
      : m_name(std::move(name)), m_rule(std::move(rule)), m_setting(std::move(setting)) {}

  static std::optional<Zone> in_file(const std::string& path, std::string name);

  std::string m_name;
  std::string m_rule;
  std::string m_setting; // for TZ
};

// The ticks of an expression in a zone, for as long as it lives. There is one at a time.
class ZonedTicks : private Zone::InForce, public Ticks {
public:
  ZonedTicks(const Expression& expression, const Zone& zone)
      : InForce(zone), Ticks(expression, offset) {}

  // RFC 3339, on the zone's clocks.
  static std::string format(Time time);
};

} // namespace dlock::schedule
