#include "backend/postgres/backend.hpp"

#include "backend/postgres/session.hpp"
#include "backend/postgres/statements.hpp"
#include "backend/queue/storage.hpp"
#include "base/log.hpp"

#include <set>

namespace dlock::postgres {

namespace {

using queue::Snapshot;

constexpr Duration k_polling_interval = 100ms;
constexpr std::string_view k_undefined_table = "42P01";
constexpr std::string_view k_undefined_schema = "3F000";
constexpr std::string_view k_own_schema = "dlock";

std::string bytea(const std::string& key) {
  return "\\x" + to_hex(key);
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

class PostgresStorage final : public queue::Storage {
public:
  explicit PostgresStorage(const StoreOptions& options) : m_settings(Settings::read(options)) {}

  Snapshot read(const std::string& key, Detail detail, const Deadline& deadline) override {
    const Rows rows = query(
        cat(detail == Detail::display ? sql::k_overlook_dead : sql::k_delete_dead, sql::k_snapshot),
        {bytea(key)}, deadline);
    const Strings& head = rows.at(0);
    Snapshot snapshot{decltype(Snapshot::time)(std::chrono::microseconds(number(head[2]))), head[1],
                      number(head[3])};
    for (const Strings& row : std::span(rows).subspan(1)) {
      queue::Claimant who = queue::Claimant::decode(row[1]);
      who.since = StoreTime(Duration(number(row[2])));
      snapshot.tickets.push_back(
          {std::move(who), number(row[0]), Duration(std::max<int64_t>(number(row[3]), 0))});
    }
    return snapshot;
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
    if (change.record == "") {
      return !query(sql::k_delete_record, {bytea(key), cat(base.version)}, deadline).empty();
    }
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
    const std::string& owner = claims.front().owner;
    if (!m_link) {
      return;
    }
    if (is_pooled(deadline)) {
      os::sleep_until(deadline.within(k_polling_interval));
    } else if (is_owner(owner) && m_link->channels.insert(owner).second) {
      // LISTEN takes no parameter; an owner is our own hex digits.
      query(cat("LISTEN \"", owner, "\""), {}, deadline);
    } else if (!m_link->session.await_notification(deadline)) {
      m_link.reset();
    }
  } catch (const Error& error) {
    log::detail(error.what());
    os::sleep_until(deadline.within(k_polling_interval));
  }

  void survey(const ListQuery& query, Duration patience, const Visitor& visit) override {
    survey_each(keys({now() + patience}), query, patience, visit);
  }

  void sweep(const Judge& is_obsolete, const Deadline& deadline) override {
    sweep_among(keys(deadline), is_obsolete, deadline);
  }

  Strings keys(const Deadline& deadline) {
    Strings found;
    for (const Strings& row : query(sql::k_keys, {}, deadline)) {
      found.push_back(percent_decode(row[0]).value_or(""));
    }
    return found;
  }

  std::vector<Finding> diagnose(const Deadline& deadline) override {
    using Level = Finding::Level;
    const Strings row = query(sql::k_describe_server, {}, deadline).at(0);
    std::vector<Finding> findings{
        {Level::ok, "server",
         cat("PostgreSQL ", row[0], ", for ", row[4], " connections; each run takes one")},
        {Level::ok, "schema", m_settings.schema}};
    findings.push_back(row[1] == "on"
                           ? Finding{Level::ok, "persistence", "fsync is on"}
                           : Finding{Level::warning, "persistence",
                                     "a power cut can lose held locks", "set fsync = on"});
    findings.push_back(
        number(row[3]) > 0 && row[2].empty()
            ? Finding{Level::warning, "replicas", "a failover can hand a held lock to someone else",
                      "set synchronous_standby_names"}
            : Finding{Level::ok, "replicas", row[3] == "0" ? "none" : "synchronous"});
    findings.push_back(
        {Level::ok, "wake-up",
         is_pooled(deadline) ? "by polling, behind a pooler" : "by LISTEN and NOTIFY"});
    return findings;
  }

private:
  struct Link {
    Link(const Keywords& keywords, size_t turn, const Deadline& deadline)
        : session(keywords, turn, deadline) {}

    Session session;
    std::optional<bool> pooled;
    std::set<std::string> channels;
  };

  // A pooler would leave LISTEN on a server process that then serves others.
  bool is_pooled(const Deadline& deadline) {
    if (!m_link || !m_link->pooled) {
      const int64_t pid = number(query(sql::k_own_pid, {}, deadline).at(0).at(0));
      m_link->pooled = pid != m_link->session.announced_pid();
    }
    return *m_link->pooled;
  }

  Rows query(const std::string& statement, const Strings& parameters,
             const Deadline& deadline) try {
    if (!m_link) {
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
