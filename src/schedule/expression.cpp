#include "schedule/expression.hpp"

#include "base/error.hpp"
#include "base/text.hpp"

#include <algorithm>
#include <array>

namespace dlock::schedule {

namespace {

namespace chrono = std::chrono;

struct Range {
  std::string_view title;
  int64_t first;
  int64_t last;
  std::string_view names{}; // from `first` on
};

constexpr Range k_minutes{"minute", 0, 59};
constexpr Range k_hours{"hour", 0, 23};
constexpr Range k_days{"day of month", 1, 31};
constexpr Range k_months{
    "month", 1, 12,
    "january february march april may june july august september october november december"};
constexpr Range k_weekdays{"day of week", 0, 7,
                           "sunday monday tuesday wednesday thursday friday saturday"};

constexpr auto k_shorthands = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"hourly", "0 * * * *"},
    {"daily", "0 0 * * *"},
    {"midnight", "0 0 * * *"},
    {"weekly", "0 0 * * 0"},
    {"monthly", "0 0 1 * *"},
    {"yearly", "0 0 1 1 *"},
    {"annually", "0 0 1 1 *"},
});

constexpr std::string_view k_cure =
    "write the five fields of crontab(5) in quotes, as in '0 3 * * *'";

Error refusal(const std::string& cause, std::string_view cure = k_cure) {
  return {Fault::usage, cat(cause, "; ", cure)};
}

Error bad_field(const Range& range, std::string_view item, std::string_view cause) {
  return {Fault::usage, cat("in the ", range.title, ", ", quote(item), " ", cause)};
}

std::optional<int64_t> value_of(std::string_view word, const Range& range) {
  int64_t value = range.first;
  for (const std::string_view name : split(range.names, ' ')) {
    if (word.size() >= 3 && name.starts_with(word)) {
      return value;
    }
    ++value;
  }
  return to_integer(word);
}

int64_t read_value(std::string_view word, const Range& range) {
  const auto number = value_of(word, range);
  if (number && *number >= range.first && *number <= range.last) {
    return *number;
  }
  if (word.find_first_of("?#") != std::string_view::npos ||
      (!word.empty() && !number &&
       word.find_first_not_of("0123456789lw") == std::string_view::npos)) {
    throw bad_field(range, word,
                    "is Quartz's syntax; cron has no ?, L, W or #, and writes * for any");
  }
  throw bad_field(
      range, word,
      cat("is not allowed; write a number from ", range.first, " to ", range.last,
          range.names.empty() ? "" : cat(", or a name such as ", range.names.substr(0, 3))));
}

Expression::Field read_field(std::string_view text, const Range& range) {
  Expression::Field field{.has_star = text.starts_with('*')};
  for (const std::string_view item : split(text, ',')) {
    const auto [span, stride] = cut(item, "/");
    const auto [from, to] = cut(span, "-");
    const int64_t first = span == "*" ? range.first : read_value(from, range);
    int64_t last = to ? read_value(*to, range) : span == "*" || stride ? range.last : first;
    last = &range == &k_weekdays && last == 0 && first > 0 ? range.last : last; // Sunday again
    const int64_t step = stride ? to_integer(*stride).value_or(0) : 1;
    if (step < 1) {
      throw bad_field(range, item, "has no step; write a number from 1 after the /");
    }
    if (last < first) {
      throw bad_field(range, item, "runs backwards; write two ranges with a comma between");
    }
    for (int64_t value = first; value <= last; value += std::min(step, range.last + 1)) {
      field.values.set(static_cast<size_t>(value));
    }
  }
  return field;
}

Strings words_of(std::string text) {
  std::ranges::replace(text, '\t', ' ');
  const auto parts = split(trim(text), ' ');
  Strings words(parts.begin(), parts.end());
  std::erase(words, "");
  return words;
}

std::string_view shorthand(std::string_view name) {
  const auto* found =
      std::ranges::find_if(k_shorthands, [name](const auto& row) { return row.first == name; });
  return found != k_shorthands.end() ? found->second : "";
}

Strings fields_of(std::string_view given) {
  constexpr size_t k_longest = 1000;
  if (given.size() > k_longest) {
    throw refusal(cat("it is past the limit of ", k_longest, " bytes"));
  }
  const std::string text = to_lower(trim(given));
  if (text.starts_with('@')) {
    if (shorthand(text.substr(1)).empty()) {
      throw refusal(cat(quote(trim(given)), " names no time"),
                    "write @hourly, @daily, @weekly, @monthly, @yearly or five fields");
    }
    return words_of(std::string(shorthand(text.substr(1))));
  }
  if (cut(text, "tz=").after) {
    throw refusal("it has a zone in it", "give that with --tz");
  }
  const bool is_systemds_word = !shorthand(text).empty() || text == "minutely" ||
                                text == "quarterly" || text == "semiannually";
  if (is_systemds_word || cut(text, ":").after || cut(text, "..").after || cut(text, "*-").after) {
    throw refusal(cat(quote(trim(given)), " is systemd's syntax"));
  }
  Strings fields = words_of(text);
  if (fields.size() != 5) {
    // Otherwise the sixth is a crontab's user or command.
    const bool is_quartz = (fields.size() == 6 || fields.size() == 7) &&
                           (fields[5].find_first_of("*?0123456789") != std::string::npos ||
                            value_of(fields[5].substr(0, 3), k_weekdays));
    throw refusal(
        cat("it has ", fields.size(), fields.size() == 1 ? " field" : " fields",
            is_quartz ? ", as in Quartz's and Spring's syntax, which begins with the second" : ""));
  }
  return fields;
}

} // namespace

Expression::Expression(std::string_view text) {
  const Strings fields = fields_of(text);
  m_text = join(fields, " ");
  m_minutes = read_field(fields[0], k_minutes);
  m_hours = read_field(fields[1], k_hours);
  m_days = read_field(fields[2], k_days);
  m_months = read_field(fields[3], k_months);
  m_weekdays = read_field(fields[4], k_weekdays);
  m_weekdays.values[0] = m_weekdays.values[0] || m_weekdays.values[7];
  if (!ever_fires()) {
    throw bad_field(k_days, fields[2],
                    cat("never comes in the month ", quote(fields[3]), "; choose an earlier day"));
  }
}

// In time, every date falls on every day of the week.
bool Expression::ever_fires() const {
  unsigned first_day = 1;
  while (!m_days.values[first_day]) {
    ++first_day;
  }
  for (unsigned month = 1; month <= 12; ++month) {
    if (m_months.values[month] && (chrono::month(month) / chrono::day(first_day)).ok()) {
      return true;
    }
  }
  return !m_days.has_star && !m_weekdays.has_star;
}

bool Expression::includes(chrono::local_days day) const {
  const bool by_date = m_days.values[static_cast<unsigned>(chrono::year_month_day(day).day())];
  const bool by_weekday = m_weekdays.values[chrono::weekday(day).c_encoding()];
  return m_days.has_star || m_weekdays.has_star ? by_date && by_weekday : by_date || by_weekday;
}

chrono::local_seconds Expression::first_from(chrono::local_seconds time) const {
  auto minute = chrono::ceil<chrono::minutes>(time);
  while (true) {
    const auto day = chrono::floor<chrono::days>(minute);
    const chrono::hh_mm_ss clock(minute - day);
    if (const chrono::year_month_day date(day);
        !m_months.values[static_cast<unsigned>(date.month())]) {
      minute = chrono::local_days(date.year() / date.month() / 1 + chrono::months(1));
    } else if (!includes(day)) {
      minute = day + chrono::days(1);
    } else if (!m_hours.values[static_cast<size_t>(clock.hours().count())]) {
      minute = day + clock.hours() + chrono::hours(1);
    } else if (!m_minutes.values[static_cast<size_t>(clock.minutes().count())]) {
      size_t next = static_cast<size_t>(clock.minutes().count());
      while (next < m_minutes.values.size() && !m_minutes.values[next]) {
        ++next;
      }
      minute = day + clock.hours() + chrono::minutes(next);
    } else {
      return minute;
    }
  }
}

} // namespace dlock::schedule
