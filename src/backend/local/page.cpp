#include "backend/local/page.hpp"

#include "backend/queue/record.hpp"
#include "base/fields.hpp"
#include "os/clock.hpp"

namespace dlock::local {

namespace {

// When the machine started, by the wall clock. It changes only when that clock is set.
// The process may be stopped between the two readings.
Duration boot_time() {
  while (true) {
    const Instant before = now();
    const auto wall = wall_clock();
    if (time_since(before) < 10ms) {
      return std::chrono::floor<Duration>(wall.time_since_epoch() - before.time_since_epoch());
    }
  }
}

// Across a reboot, only a clock that has gone back shows.
Duration clock_step(const FieldReader& head) {
  constexpr Duration k_noise = 500ms;
  const auto written = head.optional_time("written");
  if (!written) {
    return 0ms;
  }
  const bool is_same_boot =
      !os::boot_identity().empty() && head.text("boot") == os::boot_identity();
  const Duration step = is_same_boot ? boot_time() - Duration(head.number("booted"))
                                     : std::min(store_time() - *written, 0ms);
  return std::chrono::abs(step) > k_noise ? step : 0ms;
}

void shift(Page& page, Duration step) {
  for (Entry& entry : page.entries) {
    entry.expires = entry.expires ? std::optional(*entry.expires + step) : std::nullopt;
  }
  if (!page.record.empty()) {
    queue::Record record = queue::Record::decode(page.record);
    record.shift(step);
    page.record = record.encode();
    ++page.version; // what was read before the step must not be written back
  }
}

} // namespace

Page Page::decode(std::string_view text) {
  const auto [top, record] = cut(text, "\n\n");
  const auto lines = split(top, '\n');
  const FieldReader head(lines.front());
  Page page{head.text("key"),
            head.number("version"),
            head.number("last"),
            {},
            std::string(record.value_or(""))};
  for (const std::string_view line : std::span(lines).subspan(1)) {
    const auto [own, claimant] = cut(line, "\t");
    const FieldReader fields(own);
    page.entries.push_back({fields.text("owner"), fields.number("position"),
                            fields.optional_time("expires"), fields.number("unguarded") == 0,
                            std::string(claimant.value_or(""))});
  }
  if (const Duration step = clock_step(head); step != 0ms) {
    shift(page, step);
  }
  return page;
}

std::string Page::encode() const {
  std::string text = FieldWriter("page")
                         .add("key", key)
                         .add("version", version)
                         .add("last", last_position)
                         .add("written", store_time())
                         .add("boot", os::boot_identity())
                         .add("booted", boot_time())
                         .text();
  for (const Entry& entry : entries) {
    text.append("\n").append(FieldWriter("ticket")
                                 .add("owner", entry.owner)
                                 .add("position", entry.position)
                                 .add("expires", entry.expires)
                                 .add("unguarded", entry.needs_process ? 0 : 1)
                                 .text());
    text.append("\t").append(entry.claimant);
  }
  return text.append("\n\n").append(record);
}

Entry* Page::find(const std::string& owner) {
  const auto entry = std::ranges::find(entries, owner, &Entry::owner);
  return entry != entries.end() ? &*entry : nullptr;
}

std::chrono::sys_time<std::chrono::microseconds> wall_clock() {
  return std::chrono::floor<std::chrono::microseconds>(std::chrono::system_clock::now());
}

StoreTime store_time() {
  return std::chrono::floor<Duration>(wall_clock());
}

} // namespace dlock::local
