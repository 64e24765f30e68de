#include "backend/redis/listing.hpp"

#include "backend/redis/client/errors.hpp"
#include "backend/redis/keys.hpp"

#include <array>
#include <utility>

namespace dlock::redis {

namespace {

constexpr int k_scan_step = 2000;
constexpr size_t k_batch = 100;

std::string glob_escape(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    escaped += std::string_view("*?[]\\").contains(c) ? cat('\\', c) : cat(c);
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
    // The second takes in the keys for marks and state.
    const std::string pattern =
        glob_escape(m_query.prefix) + (wants_holders() ? "*" : "*:dlock:[ms]*");
    std::string cursor = "0";
    do {
      const Reply page =
          m_router.ask(m_connection, {"SCAN", cursor, "MATCH", pattern, "COUNT", cat(k_scan_step)},
                       deadline(), k_large_reply);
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
  // A key that SCAN has shown, and the lock that it is a trace of.
  struct Trace {
    enum class Kind { lock, state, marks };
    Kind kind;
    std::string key;
  };

  Deadline deadline() const { return {now() + m_patience}; }
  bool wants_holders() const { return m_query.interest == ListQuery::Interest::holders; }

  void consider(const std::vector<Reply>& names) {
    using enum Trace::Kind;
    for (const Reply& name : names) {
      const auto side = Keys::parse_side_key(name.text);
      const bool is_marks = side && side->second == "marks";
      const std::string& key = side ? side->first : name.text;
      if ((is_marks || (wants_holders() ? !side : side && side->second == "state")) &&
          m_query.wanted(key)) {
        m_pending.push_back({is_marks ? marks : side ? state : lock, key});
      }
    }
  }

  // Two plain commands, which are far cheaper than the script: one to read, and one to count keys.
  static std::array<Strings, 2> probes_for(const Trace& trace) {
    const Keys keys(trace.key);
    switch (trace.kind) {
    case Trace::Kind::lock:
      return {{{"TYPE", trace.key}, {"EXISTS", keys.permits()}}};
    case Trace::Kind::state:
      return {{{"HGETALL", keys.side_key("state")},
               {"EXISTS", trace.key, keys.side_key("holds"), keys.side_key("waiters"),
                keys.fair_queue()}}};
    case Trace::Kind::marks:
      break;
    }
    return {{{"HGETALL", keys.side_key("marks")}, {"EXISTS", trace.key}}};
  }

  // Most names are idle, and with a short prefix most keys are other programs' data.
  bool needs_script(const Trace& trace, const Reply& content, const Reply& count) const {
    if (content.is_error() || count.is_error()) {
      // Another program's key may be closed to this user. Any other refusal is the script's to
      // show.
      const bool is_closed =
          content.text.starts_with("NOPERM") && !cut(content.text, "' command").after;
      return trace.kind != Trace::Kind::lock || !is_closed;
    }
    using enum ListQuery::Interest;
    const bool has_schedule = static_cast<bool>(content["tick"]);
    if (m_query.interest == schedules) {
      return has_schedule;
    }
    if (!wants_holders() && (has_schedule || m_query.interest == runs)) {
      return true;
    }
    if (trace.kind == Trace::Kind::marks) {
      return content["freeze"] ||
             (count.integer == 0 && std::ranges::any_of(content.items, is_owner, &Reply::text));
    }
    return count.integer > 0 || content.text == "hash";
  }

  void take_idle(const std::string& key, const Reply& state) {
    if (LockState idle{.key = key, .counters = read_counters(state)}; m_query.covers(idle)) {
      m_found.try_emplace(key, std::move(idle));
    }
  }

  void inspect_pending() {
    std::vector<Strings> probes;
    for (const Trace& trace : m_pending) {
      probes.append_range(probes_for(trace));
    }
    std::vector<Command> commands;
    commands.reserve(probes.size());
    for (const Strings& words : probes) {
      commands.emplace_back(words.begin(), words.end());
    }
    const std::vector<Reply> replies = m_connection.pipeline(commands, deadline(), k_large_reply);
    Strings keys;
    for (size_t i = 0; i < m_pending.size(); ++i) {
      if (needs_script(m_pending[i], replies[2 * i], replies[2 * i + 1])) {
        keys.push_back(m_pending[i].key);
      } else if (m_pending[i].kind == Trace::Kind::state) {
        take_idle(m_pending[i].key, replies[2 * i]);
      }
    }
    for (size_t start = 0; start < keys.size(); start += k_batch) {
      inspect(std::span(keys).subspan(start, std::min(k_batch, keys.size() - start)));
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
          .flag("runs", m_query.interest == ListQuery::Interest::runs)
          .with("db", m_router.settings().login.database);
      commands.push_back(requests.back().command(std::exchange(m_sent_script, true)));
    }
    const std::vector<Reply> replies = m_connection.pipeline(commands, deadline(), k_large_reply);
    for (size_t i = 0; i < keys.size(); ++i) {
      // Such a name cannot be a lock on a cluster.
      if (replies[i].text.starts_with("CROSSSLOT")) {
        continue;
      }
      LockState state =
          read_lock_state(keys[i], replies[i].is_error() || replies[i]["declare"]
                                       ? m_router.run(requests[i], deadline(), {}, k_large_reply)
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
  std::vector<Trace> m_pending;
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
