#include "backend/etcd/backend.hpp"

#include "backend/etcd/diagnosis.hpp"
#include "backend/etcd/keyspace.hpp"
#include "backend/etcd/watches.hpp"
#include "backend/web/watch_pause.hpp"
#include "net/url.hpp"

#include <utility>

namespace dlock::etcd {

namespace {

using queue::Snapshot;

constexpr int k_default_port = 2379;
// Most waits are over sooner, and need neither a lease of their own nor a second watch.
constexpr Duration k_short_wait = 250ms;
// etcd drops an empty lease by itself, for the same cost as a revocation, but only at its end.
constexpr Duration k_longest_idle_lease = 1min;

class EtcdStorage final : public queue::Storage {
public:
  EtcdStorage(web::Site site, std::optional<Login> login, std::string root)
      : m_gateway(std::move(site), std::move(login)), m_layout(std::move(root)) {}

  Snapshot read(const std::string& key, Detail detail, const Deadline& deadline) override {
    const Reading& reading = m_readings[key] = m_keyspace.read(key, deadline);
    return detail == Detail::admission ? reading.snapshot(m_gateway.client().time())
                                       : m_keyspace.for_display(reading, deadline);
  }

  Snapshot enter(const Claim& claim, Duration patience, const Deadline& deadline) override {
    m_asked_at = now();
    m_layout.tickets(claim.key); // refuses a name before a lease is spent on it
    Own& own = m_own[claim.key + claim.owner];
    own.patience = patience;
    Reading& reading = m_readings[claim.key];
    try {
      if (!keeps_ticket(claim, own, deadline)) {
        own = {m_gateway.grant(claim.lease, deadline), now(), patience};
        const auto since = std::chrono::floor<Duration>(m_gateway.client().time());
        const Json entry = put(m_layout.ticket(claim.key, own.lease.id),
                               queue::Claimant::of(claim, since).encode(), own.lease.id);
        reading = m_keyspace.read(claim.key, deadline, entry);
      }
      if (!own.has_entered) {
        reading.refuse_other_data();
      }
    } catch (const NoLock&) {
      revoke_if_alive(own.lease.id, deadline);
      throw;
    }
    own.has_entered = true;
    return reading.snapshot(m_gateway.client().time());
  }

  Snapshot look_again(const Claim& claim, const Deadline& deadline) override {
    m_asked_at = now();
    return read(claim.key, Detail::admission, deadline);
  }

  std::optional<Snapshot> recall(const Claim& claim) override {
    const auto last = m_readings.find(claim.key);
    const Lease& lease = m_own[claim.key + claim.owner].lease;
    if (last == m_readings.end() || now() >= lease.refreshed_at + lease.granted ||
        last->second.entry_of(claim.owner) == nullptr) {
      return std::nullopt;
    }
    last->second.recalled_by = claim.owner;
    return last->second.snapshot(m_gateway.client().time());
  }

  bool commit(const std::string& key, const Snapshot& /*base*/, const queue::Change& change,
              const Deadline& deadline) override {
    Reading& base = m_readings.at(key);
    const int64_t lease = change.promotion ? holders_lease(*change.promotion->claim, deadline) : 0;
    auto [conditions, steps] = m_layout.writes(key, base, change, lease);
    for (std::span rest(steps); !rest.empty();) {
      const auto part = rest.first(std::min(rest.size(), k_most_steps));
      rest = rest.subspan(part.size());
      const Json reply = m_gateway.call("kv/txn",
                                        {{"compare", std::exchange(conditions, Json::array())},
                                         {"success", Json::array_t(part.begin(), part.end())}},
                                        deadline);
      if (web::member(reply, "succeeded") != true) {
        return false;
      }
      if (change.promotion && part.data() == steps.data()) {
        base.record = change.record.value_or("");
        base.version = base.revision = revision_of(reply);
      }
    }
    for (const std::string& owner : change.removed) {
      forget(key + owner, deadline);
    }
    return true;
  }

  // Only ever after a reading, whose quorum shows who led the cluster when the caller began to
  // count.
  bool extend(const Claim& claim, const Deadline& deadline) override {
    const Entry* const entry = m_readings.at(claim.key).entry_of(claim.owner);
    const auto lease =
        entry != nullptr ? m_gateway.keep_alive(entry->lease, deadline) : std::nullopt;
    if (Own& own = m_own[claim.key + claim.owner]; lease && lease->id == own.lease.id) {
      own.lease = *lease;
    }
    return lease.has_value();
  }

  Duration validity(const Claim& claim) const override {
    const Lease& lease = m_own.at(claim.key + claim.owner).lease;
    return std::min(claim.lease, lease.granted - age_of(lease));
  }

  void await(std::span<const Claim> claims, const queue::Watched& watched,
             const Deadline& deadline) override try {
    if (claims.size() == 1 && ends_soon(claims.front(), watched, deadline)) {
      return;
    }
    std::vector<Interest> interests;
    for (const Claim& claim : claims) {
      const Entry* const own = m_readings[claim.key].entry_of(claim.owner);
      if (own == nullptr) {
        return;
      }
      interests.push_back({{own->key}, false, m_readings[claim.key].revision});
      if (const auto ahead = watched.find(claim.key); ahead != watched.end()) {
        fit_waiters_lease(claim, *own, deadline);
        if (!ahead->second.empty()) {
          interests.push_back(interest_in(claim.key, ahead->second));
        }
      }
    }
    m_watches.await(interests, deadline);
  } catch (const Error& error) {
    m_pause.after(error, deadline);
  }

  void survey(const ListQuery& query, Duration patience, const Visitor& visit) override {
    m_keyspace.survey(query, patience, visit);
  }

  size_t sweep(const Judge& is_obsolete, const Deadline& deadline) override {
    return m_keyspace.sweep(is_obsolete, deadline);
  }

  std::vector<Finding> diagnose(const Claim& trial, const Deadline& deadline) override {
    return etcd::diagnose(m_gateway, m_layout, trial, deadline);
  }

private:
  struct Own {
    Lease lease; // as long as the claim's
    Instant entered_at;
    Duration patience{};
    Lease waiting;
    bool has_entered = false; // if not, its entry may be on its way
  };

  // When the attempt began.
  Duration age_of(const Lease& lease) const {
    return std::max(std::chrono::ceil<Duration>(m_asked_at - lease.refreshed_at), 0ms);
  }

  bool keeps_ticket(const Claim& claim, const Own& own, const Deadline& deadline) {
    if (own.lease.id == 0) {
      return false;
    }
    m_readings[claim.key] = m_keyspace.read(claim.key, deadline);
    if (extend(claim, deadline)) {
      return true;
    }
    // Which also stops an entry that is still on its way.
    revoke_if_alive(own.lease.id, deadline);
    return false;
  }

  // The start of a wait behind one other, when nearly all news comes with the end of that one's
  // key.
  bool ends_soon(const Claim& claim, const queue::Watched& watched, const Deadline& deadline) {
    const auto ahead = watched.find(claim.key);
    const Instant until = m_own[claim.key + claim.owner].entered_at + k_short_wait;
    return ahead != watched.end() && ahead->second.size() == 1 && claim.permits == 0 &&
           claim.lease <= k_longest_idle_lease && now() < until &&
           (m_watches.await({interest_in(claim.key, ahead->second)}, deadline, until) ||
            deadline.passed());
  }

  // A hold without a process gets no renewal, and so needs all of its lease.
  int64_t holders_lease(const Claim& claim, const Deadline& deadline) {
    Lease& lease = m_own.at(claim.key + claim.owner).lease;
    if (age_of(lease) > (claim.has_process ? lease.granted / 50 : 0ms)) {
      const auto kept = m_gateway.keep_alive(lease.id, deadline);
      lease = kept ? *kept : m_gateway.grant(claim.lease, deadline);
    }
    return lease.id;
  }

  // A waiter that vanishes must not hold up the queue for all of its --lease, and one far back
  // comes too seldom for a short one.
  void fit_waiters_lease(const Claim& claim, const Entry& entry, const Deadline& deadline) {
    Own& own = m_own[claim.key + claim.owner];
    const Lease& present = entry.lease == own.waiting.id ? own.waiting : own.lease;
    const bool is_too_short = present.granted < own.patience - k_heartbeat;
    if (!is_too_short && (&present == &own.waiting || present.granted <= own.patience + 2s)) {
      return;
    }
    if (own.waiting.granted < own.patience || !m_gateway.keep_alive(own.waiting.id, deadline)) {
      own.waiting = m_gateway.grant(own.patience, deadline);
    }
    const Json move = put(entry.key, entry.ticket->who.encode(), own.waiting.id);
    m_gateway.call("kv/txn",
                   {{"compare", Json::array({was_modified_at(entry.key, entry.modified)})},
                    {"success", Json::array({move})}},
                   deadline);
  }

  // In one ticket's end, or where any of several will do, in that of any.
  Interest interest_in(const std::string& key, const std::vector<queue::Ticket>& tickets) {
    return {tickets.size() == 1 ? Range{tickets.front().name} : Range::under(m_layout.tickets(key)),
            true, m_readings[key].revision};
  }

  void revoke_if_alive(int64_t id, const Deadline& deadline) {
    if (m_gateway.keep_alive(id, deadline)) {
      m_gateway.call("lease/revoke", {{"ID", cat(id)}}, deadline);
    }
  }

  void forget(const std::string& id, const Deadline& deadline) try {
    if (const auto own = m_own.extract(id);
        own && own.mapped().lease.id != 0 &&
        (!own.mapped().has_entered || own.mapped().lease.granted > k_longest_idle_lease)) {
      m_gateway.call("lease/revoke", {{"ID", cat(own.mapped().lease.id)}}, deadline);
    }
  } catch (const Error& error) {
    log::detail(cat("leaving a lease to run out: ", error.what()));
  }

  Gateway m_gateway;
  Layout m_layout;
  Keyspace m_keyspace{m_gateway, m_layout};
  Watches m_watches{m_gateway};
  std::map<std::string, Reading> m_readings; // the last of each key
  std::map<std::string, Own> m_own;
  web::WatchPause m_pause;
  Instant m_asked_at;
};

} // namespace

std::unique_ptr<Backend> open(const StoreOptions& options) {
  const Url url = Url::parse(options.url);
  if (!url.query.empty() || url.path.starts_with("//")) {
    throw bad_url(
        "etcd takes one scheme and no parameters; write it as etcd://HOST:PORT,HOST:PORT/ROOT");
  }
  std::string root = url.path.substr(0, url.path.find_last_not_of('/') + 1);
  root += root.empty() ? "" : "/";
  std::optional<Login> login;
  if (url.user && (url.password || options.password)) {
    login = {*url.user,
             [options, url] { return options.choose_password(url.password).value_or(""); }};
  } else if (url.user) {
    throw Error(Fault::usage, "the URL has a user, but there is no password; give --password-file");
  } else if (url.password || options.password) {
    throw Error(Fault::usage,
                "there is a password, in the URL, a file or DLOCK_PASSWORD, but no user; "
                "write etcd://USER@HOST, or drop the password");
  }
  web::Site site{"etcd",
                 {"etcd://", "etcds://"},
                 url.addresses(k_default_port),
                 url.scheme == "etcds" ? std::optional(options.tls) : std::nullopt};
  return queue::make_backend(
      std::make_unique<EtcdStorage>(std::move(site), std::move(login), std::move(root)));
}

} // namespace dlock::etcd
