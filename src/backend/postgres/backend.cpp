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

std::string bytea(const std::string& key) {
  return "\\x" + to_hex(key);
}

int64_t number(const std::string& text) {
  return to_integer(text).value_or(0);
}

class PostgresStorage final : public queue::Storage {
public:
  explicit PostgresStorage(const StoreOptions& options)
      : m_keywords(connection_keywords(options)) {}

  Snapshot read(const std::string& key, Detail /*detail*/, const Deadline& deadline) override {
    const Rows rows = query(sql::k_read, {bytea(key)}, deadline);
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

  Strings keys(const Deadline& deadline) override {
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
         cat("PostgreSQL ", row[0], ", for ", row[4], " connections; each run takes one")}};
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
      m_link = Link{Session(m_keywords, m_connections++, deadline)};
    }
    try {
      return m_link->session.query(statement, parameters, deadline);
    } catch (const SqlError& error) {
      if (error.state() != k_undefined_table) {
        throw;
      }
    }
    m_link->session.query(sql::k_create_tables, {}, deadline);
    return m_link->session.query(statement, parameters, deadline);
  } catch (...) {
    m_link.reset();
    throw;
  }

  std::map<std::string, std::string> m_keywords;
  size_t m_connections = 0;
  std::optional<Link> m_link;
};

} // namespace

std::unique_ptr<Backend> open(const StoreOptions& options) {
  return queue::make_backend(std::make_unique<PostgresStorage>(options));
}

} // namespace dlock::postgres
