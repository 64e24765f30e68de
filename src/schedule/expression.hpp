#pragma once

#include <bitset>
#include <chrono>
#include <optional>
#include <string>

namespace dlock::schedule {

// The five fields of crontab(5). It knows nothing of zones.
class Expression {
public:
  // Throws a usage Error that names the field.
  explicit Expression(std::string_view text);

  // One spelling for those that differ only in blanks and letter case.
  const std::string& text() const { return m_text; }

  // Whether cron makes up for it, or holds it back, when the clocks change.
  bool is_at_fixed_times() const { return !m_minutes.has_star && !m_hours.has_star; }

  // The first minute that it names, from that time on.
  std::chrono::local_seconds first_from(std::chrono::local_seconds time) const;

  struct Field {
    std::bitset<60> values;
    bool has_star = false; // at its start, which is all that cron looks at
  };

private:
  bool includes(std::chrono::local_days day) const;
  bool ever_fires() const;

  std::string m_text;
  Field m_minutes, m_hours, m_days, m_months, m_weekdays;
};

} // namespace dlock::schedule
