#include "backend/postgres/backend.hpp"

#include "backend/postgres/libpq.hpp"
#include "backend/postgres/session.hpp"
#include "backend/postgres/statements.hpp"
#include "backend/queue/storage.hpp"
#include "base/log.hpp"

#include <set>

namespace dlock::postgres {

namespace {

using queue::Snapshot;

constexpr Duration k_polling_interval = 100ms;
constexpr size_t k_page_size = 10000;
constexpr std::string_view k_undefined_table = "42P01";
constexpr std::string_view k_undefined_schema = "3F000";
constexpr std::string_view k_own_schema = "dlock";

std::string bytea(const std::string& key) {
  return "\\x" + to_hex(key);
}

// In whichever form the server writes it.
std::string from_bytea(const std::string& text) {
  size_t size = 0;
  const std::unique_ptr<unsigned char, void (*)(void*)> bytes(
      pq().PQunescapeBytea(reinterpret_cast<const unsigned char*>(text.c_str()), &size),
      pq().PQfreemem);
  if (!bytes) {
    throw std::bad_alloc();
  }
  return {bytes.get(), bytes.get() + size};
}

// With escapes, so that no name can end the quotes or the DO block around it.
std::string identifier(std::string_view name) {
  std::string escaped;
  for (const char c : name) {
    const bool is_plain =
        std::isalnum(static_cast<unsigned char>(c)) != 0 || static_cast<unsigned char>(c) > 127;
    escaped += is_plain ? std::string(1, c) : "\\00" + to_hex({&c, 1});
  }
  return cat("U&\"", escaped, "\"");
}

int64_t number(const std::string& text) {
  return to_integer(text).value_or(0);
}

// From the row of a record, and those of its tickets.
Snapshot snapshot_of(std::span<const Strings> rows) {
  const Strings& head = rows.front();
  Snapshot snapshot{decltype(Snapshot::time)(std::chrono::microseconds(number(head[2]))), head[1],
                    number(head[3])};
  for (const Strings& row : rows.subspan(1)) {
    queue::Claimant who = queue::Claimant::decode(row[1]);
    who.since = StoreTime(Duration(number(row[2])));
    snapshot.tickets.push_back(
        {std::move(who), number(row[0]), Duration(std::max<int64_t>(number(row[3]), 0))});
  }
  return snapshot;
}

class PostgresStorage final : public queue::Storage {
public:
  explicit PostgresStorage(const StoreOptions& options) : m_settings(Settings::read(options)) {}

  std::string scarce_server() const override {
    return m_link ? "" : server_of(m_settings.keywords);
  }

  // Waiters leave half of the connections to others, and the first two a quarter. A pooler does not
  // show how many it has.
  bool keeps_watch(int64_t place, const Deadline& deadline) override {
    const Link& link = examine_link(deadline);
    if (place <= 2 ? link.percent_in_use > 75 && !link.is_pooled
                   : link.percent_in_use > 50 || link.is_pooled) {
      m_link.reset();
    }
    return m_link.has_value();
  }

  Snapshot read(const std::string& key, Detail detail, const Deadline& deadline) override {
    return snapshot_of(query(
        cat(detail == Detail::display ? sql::k_overlook_dead : sql::k_delete_dead, sql::k_snapshot),
        {bytea(key)}, deadline));
  }

  Snapshot enter(const Claim& claim, Duration patience, const Deadline& deadline) override {
    query(sql::k_enter,
          {bytea(claim.key), claim.owner, queue::Claimant::of(claim, {}).encode(),
           cat(patience.count())},
          deadline);
    return read(claim.key, Detail::admission, deadline);
  }

  bool commit(const std::string& key, const Snapshot& base, const queue::Change& change,
              const Deadline& deadline) override {
    Strings promotion{"", "0", "0", "0"};
    if (change.promotion) {
      const Claim& claim = *change.promotion->claim;
      promotion = {claim.owner, cat(change.promotion->ticket->position),
                   cat(change.promotion->position), cat(claim.lease.count())};
    }
    return !query(sql::k_commit,
                  {bytea(key), cat(base.version), change.record ? "t" : "f",
                   change.record.value_or(""), promotion[0], promotion[1], promotion[2],
                   promotion[3], join(change.removed, ","), join(change.woken, ",")},
                  deadline)
                .empty();
  }

  bool extend(const Claim& claim, const Deadline& deadline) override {
    return !query(sql::k_extend, {bytea(claim.key), claim.owner, cat(claim.lease.count())},
                  deadline)
                .empty();
  }

  void await(std::span<const Claim> claims, const std::vector<queue::Ticket>& /*watched*/,
             const Deadline& deadline) override try {
    if (!m_link) {
      return;
    }
    if (m_link->examined_at == Instant() ? examine_link(deadline).is_pooled : m_link->is_pooled) {
      os::sleep_until(deadline.within(k_polling_interval));
    } else if (listen(claims.front().owner, deadline)) {
      return;
    } else if (!m_link->session.await_notification(deadline)) {
      m_link.reset();
    }
  } catch (const Error& error) {
    log::detail(error.what());
    os::sleep_until(deadline.within(k_polling_interval));
  }

  void survey(const ListQuery& wish, Duration patience, const Visitor& visit) override {
    std::string last;
    const auto take = [&](const std::string& key, Snapshot snapshot) {
      last = std::max(last, key);
      if (wish.wanted(key)) {
        visit(key, std::move(snapshot));
      }
    };
    while (visit_page(sql::k_next_page, {bytea(last), bytea(wish.prefix), cat(k_page_size)},
                      {now() + patience}, take) == k_page_size) {
    }
  }

  size_t sweep(const Judge& is_obsolete, const Deadline& deadline) override {
    query(sql::k_delete_any_dead, {cat(queue::k_sweep_size)}, deadline);
    Strings keys;
    Strings versions;
    visit_page(sql::k_random_page, {cat(queue::k_sweep_size)}, deadline,
               [&](const std::string& key, const Snapshot& snapshot) {
                 if (is_obsolete(key, snapshot)) {
                   keys.push_back(to_hex(key));
                   versions.push_back(cat(snapshot.version));
                 }
               });
    return keys.empty()
               ? 0
               : query(sql::k_delete_records, {join(keys, ","), join(versions, ",")}, deadline)
                     .size();
  }

  std::vector<Finding> diagnose(const Claim& trial, const Deadline& deadline) override {
    const Strings row = query(sql::k_describe_server, {}, deadline).at(0);
    std::vector<Finding> findings{
        {Level::ok, "server",
         cat("PostgreSQL ", row[0], ", for ", row[4], " connections; each holder takes one")},
        {Level::ok, "schema", m_settings.schema}};
    findings.push_back(row[1] == "on"
                           ? Finding{Level::ok, "persistence", "fsync is on"}
                           : Finding{Level::warning, "persistence",
                                     "a power cut can lose held locks", "set fsync = on"});
    const bool has_unsafe = row[2].empty() ? number(row[3]) > 0 : number(row[5]) > 0;
    findings.push_back(has_unsafe
                           ? Finding{Level::warning, "replicas",
                                     "a failover to a standby that is not synchronous can hand a "
                                     "held lock to someone else",
                                     "name in synchronous_standby_names each that may be promoted"}
                           : Finding{Level::ok, "replicas",
                                     row[2].empty() ? "none is connected"
                                                    : "a synchronous standby took the trial lock"});
    findings.push_back(try_wake_up(trial.owner, deadline));
    if (m_settings.is_unverified) {
      findings.push_back(unverified_tls());
    }
    return findings;
  }

private:
  using Level = Finding::Level;

  struct Link {
    Link(const Keywords& keywords, size_t turn, const Deadline& deadline)
        : session(keywords, turn, deadline) {}

    Session session;
    std::set<std::string> channels;
    Instant examined_at;
    bool is_pooled =
        false; // a pooler would leave LISTEN on a server process that then serves others
    int64_t percent_in_use = 0;
  };

  const Link& examine_link(const Deadline& deadline) {
    if (!m_link || time_since(m_link->examined_at) >= k_heartbeat / 2) {
      const Strings row = query(sql::k_crowding, {}, deadline).at(0);
      m_link->examined_at = now();
      m_link->is_pooled = number(row[0]) != m_link->session.announced_pid();
      m_link->percent_in_use = number(row[1]);
    }
    return *m_link;
  }

  // Returns whether that is new.
  bool listen(const std::string& owner, const Deadline& deadline) {
    const bool is_new = is_owner(owner) && m_link->channels.insert(owner).second;
    if (is_new) {
      // LISTEN takes no parameter; an owner is our own hex digits.
      query(cat("LISTEN \"", owner, "\""), {}, deadline);
    }
    return is_new;
  }

  Finding try_wake_up(const std::string& owner, const Deadline& deadline) {
    if (examine_link(deadline).is_pooled) {
      return {Level::ok, "wake-up", "by polling, behind a pooler"};
    }
    listen(owner, deadline);
    query(sql::k_notify, {owner}, deadline);
    const Deadline soon = deadline.share(2);
    return m_link->session.await_notification(soon) && !soon.passed()
               ? Finding{Level::ok, "wake-up", "a trial notification arrived"}
               : Finding{Level::warning, "wake-up",
                         "a trial notification was lost, so waiters enter up to a second late",
                         "pass the proxy by"};
  }

  // Returns the number of records.
  size_t visit_page(const char* page, const Strings& parameters, const Deadline& deadline,
                    const Visitor& visit) {
    const Rows rows = query(cat(page, sql::k_snapshots), parameters, deadline);
    size_t records = 0;
    for (auto head = rows.begin(); head != rows.end(); ++records) {
      const auto next = std::find_if(head, rows.end(),
                                     [&head](const Strings& row) { return row[4] != head->at(4); });
      visit(from_bytea(head->at(4)), snapshot_of({head, next}));
      head = next;
    }
    return records;
  }

  Rows query(const std::string& statement, const Strings& parameters,
             const Deadline& deadline) try {
    if (!m_link) {
      m_settings.keywords["password"] = m_settings.password();
      m_link.emplace(m_settings.keywords, m_connections++, deadline);
    }
    if (m_settings.schema.empty()) {
      m_settings.schema = find_schema(deadline);
    }
    if (auto rows = unless_missing(k_undefined_table, statement, parameters, deadline)) {
      return std::move(*rows);
    }
    // Only then the schema, which takes a right on the whole database even if it exists.
    if (!unless_missing(k_undefined_schema, sql::k_create_tables, {}, deadline)) {
      in_schema(sql::k_create_schema, {}, deadline);
      in_schema(sql::k_create_tables, {}, deadline);
    }
    return in_schema(statement, parameters, deadline);
  } catch (...) {
    m_link.reset();
    throw;
  }

  Rows in_schema(const std::string& statement, const Strings& parameters,
                 const Deadline& deadline) {
    return m_link->session.query(replace_all(statement, "@", identifier(m_settings.schema)),
                                 parameters, deadline);
  }

  // Nothing if the server refuses with that SQLSTATE.
  std::optional<Rows> unless_missing(std::string_view state, const std::string& statement,
                                     const Strings& parameters, const Deadline& deadline) try {
    return in_schema(statement, parameters, deadline);
  } catch (const SqlError& error) {
    if (error.state() != state) {
      throw;
    }
    return std::nullopt;
  }

  // 0.1 made its tables wherever the search path led.
  std::string find_schema(const Deadline& deadline) {
    // One that the URL sets says where the lock is, and must say the same to both versions.
    if (const auto options = m_settings.keywords.find("options");
        options != m_settings.keywords.end() &&
        cut(to_lower(options->second), "search_path").after) {
      if (std::string name = m_link->session.query(sql::k_schema_on_path, {}, deadline).at(0).at(0);
          !name.empty()) {
        return name;
      }
    }
    Strings names;
    for (const Strings& row : m_link->session.query(sql::k_schemas, {}, deadline)) {
      names.push_back(row.at(0));
    }
    if (names.size() > 1) {
      std::ranges::transform(names, names.begin(), quote);
      throw Error(Fault::unsuitable,
                  cat("the database has dlock's tables in several schemas, which share no lock: ",
                      join(names, ", "),
                      "; choose one with ?schema=NAME in the URL, or drop the others"));
    }
    return names.empty() ? std::string(k_own_schema) : names.front();
  }

  Settings m_settings;
  size_t m_connections = 0;
  std::optional<Link> m_link;
};

} // namespace

std::unique_ptr<Backend> open(const StoreOptions& options) {
  return queue::make_backend(std::make_unique<PostgresStorage>(options));
}

} // namespace dlock::postgres
