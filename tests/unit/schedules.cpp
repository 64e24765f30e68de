#include "schedule/zone.hpp"
#include "support/catch.hpp"

#include <random>

using namespace dlock;
using namespace dlock::schedule;
using namespace std::chrono;

namespace {

Ticks in_utc(const char* expression) {
  return {Expression(expression), [](Time) { return 0s; }};
}

constexpr Time k_monday = sys_days(2027y / January / 4);

} // namespace

TEST_CASE("a bad expression is refused by its field, or by its dialect") {
  for (const auto& row : std::initializer_list<std::pair<const char*, const char*>>{
           {"60 * * * *", "in the minute"},
           {"0 24 * * *", "in the hour"},
           {"0 0 0 * *", "in the day of month"},
           {"0 0 * 13 *", "in the month"},
           {"0 0 * * 8", "in the day of week"},
           {"0 0 * mon *", "in the month"},
           {"*/0 * * * *", "no step"},
           {"1,,2 * * * *", "in the minute"},
           {"0 22-2 * * *", "backwards"},
           {"0 0 30 feb *", "in the day of month"},
           {"0 0 31 4,6 */2", "never comes"},
           {"", "0 fields"},
           {"0 3 * * * root", "6 fields;"},
           {"0 0 3 * * ?", "Quartz"},
           {"0 0 3 * * MON *", "Quartz"},
           {"0 3 L * *", "Quartz"},
           {"0 3 * * 5#2", "Quartz"},
           {"0 3 * * FRI#2", "Quartz"},
           {"0 3 ? * *", "Quartz"},
           {"0 0 3 * * MON", "Quartz"},
           {"daily", "systemd"},
           {"Mon..Fri *-*-* 03:00:00", "systemd"},
           {"*:0/15", "systemd"},
           {"@reboot", "names no time"},
           {"CRON_TZ=UTC 0 3 * * *", "--tz"}}) {
    INFO(row.first);
    CHECK(fails_with(Fault::usage, row.second, [&] { Expression{row.first}; }));
  }
}

TEST_CASE("spellings of one schedule") {
  CHECK(Expression(" 0\t3  * * MON \r\n").text() == "0 3 * * mon");
  CHECK(Expression("@Daily").text() == "0 0 * * *");
  for (const char* sunday : {"0 0 * * 0", "0 0 * * 7", "0 0 * * Sunday", "@weekly"}) {
    CHECK(in_utc(sunday).first_after(k_monday) == k_monday + days(6));
  }
  CHECK(in_utc("0 0 * * sat-sun").first_after(k_monday + days(5)) == k_monday + days(6));
}

TEST_CASE("either day field will do, unless one starts with a star") {
  CHECK(in_utc("0 0 13 * fri").first_after(k_monday) == sys_days(2027y / January / 8));
  CHECK(in_utc("0 0 */2 * fri").first_after(k_monday) == sys_days(2027y / January / 15));
  CHECK(in_utc("0 0 30 feb mon").first_after(k_monday) == sys_days(2027y / February / 1));
  CHECK(in_utc("0 0 29 feb */7").first_after(k_monday) == sys_days(2032y / February / 29));
}

TEST_CASE("a start that is a little early counts for the coming tick") {
  CHECK(in_utc("0 0 * * *").of_start(k_monday - 60s) == k_monday);
  CHECK(in_utc("0 0 * * *").of_start(k_monday - 61s) == k_monday - days(1));
  CHECK(in_utc("* * * * *").of_start(k_monday - 15s) == k_monday);
  CHECK(in_utc("* * * * *").of_start(k_monday - 16s) == k_monday - 1min);
}

TEST_CASE("the last tick and the next enclose the time, with none between") {
  std::mt19937 dice(1); // NOLINT(cert-msc*)
  for (const char* expression :
       {"* * * * *", "*/7 1-3 * * *", "30 1,2 * * *", "* * 1 1 *", "0 0 29 2 *", "5 4 * * sun"}) {
    const ZonedTicks ticks(Expression(expression), Zone::named("Europe/London"));
    for (int round = 0; round < 300; ++round) {
      const Time time = k_monday + seconds(dice() % 100'000'000);
      const Time last = ticks.last_until(time);
      REQUIRE(last <= time);
      REQUIRE(ticks.first_after(last - 1s) == last);
      REQUIRE(ticks.first_after(last) == ticks.first_after(time));
    }
  }
}

TEST_CASE("a schedule that the clocks always skip is refused") {
  const ZonedTicks ticks(Expression("* 2 8-14 mar */7"), Zone::named("America/New_York"));
  CHECK(fails_with(Fault::usage, "in the hour", [&] { ticks.of_start(k_monday); }));
}
