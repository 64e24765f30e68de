#include "backend/etcd/watches.hpp"

#include <utility>

namespace dlock::etcd {

using web::member;

namespace {

// Throws if the watch has ended, as after a compaction that it had not kept up with.
bool has_news(Watch& watch, int64_t known_until) {
  bool is_new = watch.revision > known_until;
  for (const std::string& line : watch.early_lines.empty() ? watch.connection.take_lines()
                                                           : std::exchange(watch.early_lines, {})) {
    const Json message = web::parse(line);
    const Json& result = member(message, "result");
    if (!result.is_object() || member(result, "canceled") == true) {
      throw Error(Fault::transient, "etcd has ended a watch: " + fit(printable(line), 300));
    }
    for (const Json& event : web::items_in(result, "events")) {
      is_new = is_new || web::number_in(member(event, "kv"), "mod_revision") > known_until;
    }
  }
  return is_new;
}

} // namespace

bool Watches::await(const std::vector<Interest>& interests, const Deadline& deadline,
                    Instant until) try {
  // A member that the requests have left may be silent.
  std::erase_if(m_open, [&](const auto& item) {
    return !std::ranges::contains(interests, item.first, &Interest::range) ||
           item.second.connection.address() != m_gateway.client().address();
  });
  std::vector<pollfd> events;
  for (const Interest& interest : interests) {
    if (!m_open.contains(interest.range)) {
      m_open.emplace(interest.range,
                     m_gateway.watch(interest.range, interest.only_deletions, deadline));
    }
    events.push_back({m_open.at(interest.range).connection.fd(), POLLIN, 0});
  }
  do {
    if (std::ranges::any_of(interests, [this](const Interest& interest) {
          return has_news(m_open.at(interest.range), interest.known_until);
        })) {
      return true;
    }
  } while (os::wait_for_any(events, deadline.no_later_than(until)));
  return false;
} catch (const Error&) {
  m_open.clear();
  throw;
}

} // namespace dlock::etcd
