#include "backend/postgres/backend.hpp"

#include "backend/postgres/database.hpp"
#include "backend/postgres/libpq.hpp"
#include "backend/postgres/statements.hpp"
#include "backend/queue/storage.hpp"
#include "base/log.hpp"

#include <set>

namespace dlock::postgres {

namespace {

using queue::Snapshot;

constexpr Duration k_polling_interval = 100ms;
constexpr size_t k_page_size = 10000;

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

using Level = Finding::Level;

Finding check_standbys(bool are_demanded, int64_t connected, int64_t asynchronous) {
  if (are_demanded && connected == asynchronous) {
    return {Level::problem, "replicas",
            "no synchronous standby is connected, so no lock is granted", "bring it back"};
  }
  if (are_demanded ? asynchronous > 0 : connected > 0) {
    return {Level::warning, "replicas",
            "a failover to a standby that is not synchronous can hand a held lock to someone else",
            "name in synchronous_standby_names each that may be promoted"};
  }
  return {Level::ok, "replicas",
          are_demanded ? "a synchronous standby is connected" : "none is connected"};
}

class PostgresStorage final : public queue::Storage {
public:
  explicit PostgresStorage(const StoreOptions& options) : m_database(Settings::read(options)) {}

  std::string scarce_server() override {
    Keywords keywords = m_database.settings().keywords;
    return m_database.session() != nullptr
               ? ""
               : cat(server_of(keywords), "/", keywords["dbname"], "/", keywords["user"]);
  }

  // Waiters leave half of the connections to others, and the first two a quarter. A pooler does not
  // show how many it has, and may have very few.
  bool keeps_watch(int64_t place, const Deadline& deadline) override {
    const Link& link = examine_link(k_heartbeat / 2, deadline);
    if (link.is_pooled || link.percent_in_use > (place <= 2 ? 75 : 50)) {
      m_database.make_room(deadline);
    }
    return m_database.session() != nullptr;
  }

  Snapshot read(const std::string& key, Detail detail, const Deadline& deadline) override {
    const Rows rows = query(
        cat(detail == Detail::display ? sql::k_overlook_dead : sql::k_delete_dead, sql::k_snapshot),
        {bytea(key)}, deadline);
    return snapshot_of(rows.empty() ? query(sql::k_nothing, {}, deadline) : rows);
  }

  Snapshot enter(const Claim& claim, Duration patience, const Deadline& deadline) override {
    m_database.enter(sql::k_enter,
                     {bytea(claim.key), claim.owner, queue::Claimant::of(claim, {}).encode(),
                      cat(patience.count())},
                     deadline);
    return read(claim.key, Detail::admission, deadline);
  }

  bool commit(const std::string& key, const Snapshot& base, const queue::Change& change,
              const Deadline& deadline) override {
    if (!change.record && base.tickets.empty()) {
      return true; // there may be no tables either
    }
    Strings promotion{"", "0", "0", "0"};
    if (change.promotion) {
      const Claim& claim = *change.promotion->claim;
      promotion = {claim.owner, cat(change.promotion->ticket->position),
                   cat(change.promotion->position), cat(claim.lease.count())};
    }
    Strings places;
    for (const queue::Ticket& ticket : base.tickets) {
      if (std::ranges::contains(change.removed, ticket.who.owner)) {
        places.push_back(cat(ticket.position));
      }
    }
    const Strings parameters{bytea(key),
                             cat(base.version),
                             change.record ? "t" : "f",
                             change.record.value_or(""),
                             promotion[0],
                             promotion[1],
                             promotion[2],
                             promotion[3],
                             join(change.removed, ","),
                             join(change.woken, ","),
                             join(places, ",")};
    // A freeze can be the first thing that a database sees.
    return !(base.tickets.empty() && base.version == 0
                 ? m_database.enter(sql::k_commit, parameters, deadline)
                 : query(sql::k_commit, parameters, deadline))
                .empty();
  }

  bool extend(const Claim& claim, const Deadline& deadline) override {
    return !query(sql::k_extend, {bytea(claim.key), claim.owner, cat(claim.lease.count())},
                  deadline)
                .empty();
  }

  void await(std::span<const Claim> claims, const queue::Watched& /*watched*/,
             const Deadline& deadline) override try {
    if (m_database.session() == nullptr) {
      return;
    }
    if (examine_link(k_longest_duration, deadline).is_pooled) {
      os::sleep_until(deadline.within(k_polling_interval));
    } else if (!listen(claims.front().owner, deadline) &&
               !m_database.session()->await_notification(deadline)) {
      m_database.disconnect();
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
    while (visit_page(sql::k_next_page,
                      {bytea(last), bytea(wish.prefix), cat(k_page_size),
                       wish.interest == ListQuery::Interest::runs ? "t" : "f"},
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
        m_database.schema() == "public"
            ? Finding{Level::warning, "schema",
                      "the tables are in public, where a migration may drop them",
                      "once no job runs and no dlock 0.1 is left, drop them, and dlock makes them "
                      "in a schema of its own"}
            : Finding{Level::ok, "schema",
                      cat(m_database.schema(),
                          "; other roles need the rights that dlock-stores(7) shows")}};
    findings.push_back(row[1] == "on"
                           ? Finding{Level::ok, "persistence", "fsync is on"}
                           : Finding{Level::warning, "persistence",
                                     "a power cut can lose held locks", "set fsync = on"});
    findings.push_back(check_standbys(!row[2].empty(), number(row[3]), number(row[5])));
    findings.push_back(try_wake_up(trial.owner, deadline));
    if (m_database.settings().is_unverified) {
      findings.push_back(unverified_tls());
    }
    return findings;
  }

private:
  // What is known of one connection.
  struct Link {
    size_t number = 0;
    std::set<std::string> channels;
    Instant examined_at;
    bool is_pooled = false; // LISTEN would stay on a server process that then serves others
    int64_t percent_in_use = 0;
  };

  const Link& examine_link(Duration trust, const Deadline& deadline) {
    const auto is_new = [this] { return m_link.number != m_database.connections(); };
    if (m_database.session() == nullptr || is_new() || time_since(m_link.examined_at) >= trust) {
      const Strings row = query(sql::k_crowding, {}, deadline).at(0);
      m_link = {m_database.connections(), is_new() ? std::set<std::string>() : m_link.channels,
                now(), number(row[0]) != m_database.session()->announced_pid(), number(row[1])};
    }
    return m_link;
  }

  // Returns whether that is new.
  bool listen(const std::string& owner, const Deadline& deadline) {
    const bool is_new = is_owner(owner) && m_link.channels.insert(owner).second;
    if (is_new) {
      // LISTEN takes no parameter; an owner is our own hex digits.
      query(cat("LISTEN \"", owner, "\""), {}, deadline);
    }
    return is_new;
  }

  Finding try_wake_up(const std::string& owner, const Deadline& deadline) {
    if (examine_link(k_longest_duration, deadline).is_pooled) {
      return {Level::ok, "wake-up", "by polling, behind a pooler"};
    }
    listen(owner, deadline);
    query(sql::k_notify, {owner}, deadline);
    const Deadline soon = deadline.share(2);
    return m_database.session()->await_notification(soon) && !soon.passed()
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

  Rows query(const std::string& statement, const Strings& parameters, const Deadline& deadline) {
    return m_database.query(statement, parameters, deadline).value_or(Rows());
  }

  Database m_database;
  Link m_link;
};

} // namespace

std::unique_ptr<Backend> open(const StoreOptions& options) {
  return queue::make_backend(std::make_unique<PostgresStorage>(options));
}

} // namespace dlock::postgres
