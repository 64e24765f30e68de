#include "backend/redis/listing.hpp"

#include "backend/redis/client/errors.hpp"
#include "backend/redis/keys.hpp"

#include <utility>

namespace dlock::redis {

namespace {

constexpr int k_scan_step = 2000;
constexpr size_t k_batch = 100;

std::string glob_escape(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    escaped += std::string_view("*?[]\\").find(c) == std::string_view::npos ? cat(c) : cat('\\', c);
  }
  return escaped;
}

class Scanner {
public:
  Scanner(Router& router, const ListQuery& query, Duration patience, const net::Address& primary,
          std::map<std::string, LockState>& found)
      : m_router(router), m_query(query), m_patience(patience),
        m_connection(router.dial(primary, deadline())), m_found(found) {}

  void run() {
    const std::string pattern =
        glob_escape(m_query.prefix) + (wants_holders() ? "*" : "*:dlock:state*");
    std::string cursor = "0";
    do {
      const Reply page = m_connection.call(
          {"SCAN", cursor, "MATCH", pattern, "COUNT", cat(k_scan_step)}, deadline(), k_large_reply);
      if (page.at(0).text.empty()) {
        throw page.is_error() ? reply_error(m_connection.address(), page.text)
                              : foreign_reply_error(m_connection.address());
      }
      cursor = page.at(0).text;
      consider(page.at(1).items);
      if (m_pending.size() >= k_batch || cursor == "0") {
        inspect_pending();
      }
    } while (cursor != "0");
  }

private:
  Deadline deadline() const { return {now() + m_patience}; }
  bool wants_holders() const { return m_query.interest == ListQuery::Interest::holders; }

  void consider(const std::vector<Reply>& names) {
    for (const Reply& name : names) {
      const auto side = Keys::parse_side_key(name.text);
      const std::string& key = side ? side->first : name.text;
      if ((wants_holders() ? !side : side && side->second == "state") && m_query.wanted(key)) {
        m_pending.push_back(key);
      }
    }
  }

  // With a short prefix most keys are other programs' data, and this is far cheaper than a script.
  void drop_what_cannot_be_held() {
    Strings permits;
    std::vector<Command> commands;
    permits.reserve(m_pending.size());
    for (const std::string& key : m_pending) {
      commands.push_back({"TYPE", key});
      commands.push_back({"EXISTS", permits.emplace_back(Keys(key).permits())});
    }
    const std::vector<Reply> replies = m_connection.pipeline(commands, deadline());
    Strings kept;
    for (size_t i = 0; i < m_pending.size(); ++i) {
      const Reply& type = replies[2 * i];
      const bool elsewhere = type.is_error() && !type.text.starts_with("NOPERM");
      if (elsewhere || type.text == "hash" || replies[2 * i + 1].integer == 1) {
        kept.push_back(m_pending[i]);
      }
    }
    m_pending = std::move(kept);
  }

  void inspect_pending() {
    if (wants_holders()) {
      drop_what_cannot_be_held();
    }
    for (size_t start = 0; start < m_pending.size(); start += k_batch) {
      inspect(std::span(m_pending).subspan(start, std::min(k_batch, m_pending.size() - start)));
    }
    m_pending.clear();
  }

  void inspect(std::span<const std::string> keys) {
    std::vector<Request> requests;
    std::vector<Command> commands;
    requests.reserve(keys.size());
    for (const std::string& key : keys) {
      requests.emplace_back("inspect", key)
          .flag("listing", true)
          .with("db", m_router.settings().login.database);
      commands.push_back(requests.back().command(std::exchange(m_sent_script, true)));
    }
    const std::vector<Reply> replies = m_connection.pipeline(commands, deadline(), k_large_reply);
    for (size_t i = 0; i < keys.size(); ++i) {
      // Such a name cannot be a lock on a cluster.
      if (replies[i].text.starts_with("CROSSSLOT")) {
        continue;
      }
      LockState state = read_lock_state(
          keys[i], replies[i].is_error() ? m_router.run(requests[i], deadline(), {}, k_large_reply)
                                         : replies[i]);
      if (m_query.covers(state)) {
        m_found[keys[i]] = std::move(state); // SCAN may repeat a key
      }
    }
  }

  Router& m_router;
  const ListQuery& m_query;
  Duration m_patience;
  Connection m_connection;
  std::map<std::string, LockState>& m_found;
  Strings m_pending;
  bool m_sent_script = false;
};

} // namespace

std::vector<LockState> list_locks(Router& router, const ListQuery& query, Duration patience) {
  std::map<std::string, LockState> found;
  for (const net::Address& primary : router.topology().primaries({now() + patience})) {
    Scanner(router, query, patience, primary, found).run();
  }
  std::vector<LockState> states;
  states.reserve(found.size());
  for (auto& entry : found) {
    states.push_back(std::move(entry.second));
  }
  return states;
}

} // namespace dlock::redis
