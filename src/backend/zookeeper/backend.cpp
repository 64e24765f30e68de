#include "backend/zookeeper/backend.hpp"

#include "backend/zookeeper/names.hpp"
#include "backend/zookeeper/session.hpp"
#include "base/log.hpp"
#include "net/url.hpp"

#include <map>
#include <set>
#include <utility>

namespace dlock::zookeeper {

namespace {

using queue::Snapshot;
using queue::Ticket;
using Kind = Step::Kind;

constexpr int k_default_port = 2181;
constexpr Duration k_idle_session = 10s;
constexpr Duration k_clock_trust = 1min;

// ROOT/KEY holds the tickets, as in Curator. ROOT/.dlock/KEY is the record.
class ZooKeeperStorage final : public queue::Storage {
public:
  ZooKeeperStorage(Ensemble ensemble, std::string root)
      : m_ensemble(std::move(ensemble)), m_root(std::move(root)) {
    // The library opens its socket and its pipe without close-on-exec.
    os::note_inherited_descriptors();
  }

  Snapshot read(const std::string& key, Detail detail, const Deadline& deadline) override {
    // The clock lags by as long as its reply took, which would make a superseding run seem older.
    const bool needs_fresh_time = detail == Detail::display && !m_is_surveying;
    if (!m_clock || needs_fresh_time || time_since(m_clock->read_at) > k_clock_trust) {
      touch_clock(deadline);
    }
    // The record first: a hold whose ticket is newer than the listing would be taken for dead.
    const Answer record = session(deadline).get(record_path(key), false, deadline);
    Snapshot snapshot{time(), record.data, record.code == Code::ok ? record.version + 1 : 0};
    for (const std::string& name :
         session(deadline).children(lock_path(key), false, deadline).children) {
      if (auto ticket = read_ticket(key, name, detail, deadline)) {
        snapshot.tickets.push_back(std::move(*ticket));
      }
    }
    std::ranges::sort(snapshot.tickets, {}, &Ticket::position);
    return snapshot;
  }

  Snapshot enter(const Claim& claim, Duration /*patience*/, const Deadline& deadline) override {
    // A session that was opened only to look has another length.
    if (std::exchange(m_wanted_timeout, claim.lease) != claim.lease && m_own.empty()) {
      m_session.reset();
    }
    // A creation whose reply was lost may have happened, so any later call looks first.
    if (!m_own.try_emplace(claim.key + claim.owner).second) {
      Snapshot snapshot = read(claim.key, Detail::admission, deadline);
      if (note_own_ticket(claim, snapshot)) {
        return snapshot;
      }
    }
    const std::string prefix = cat(lock_path(claim.key), "/", ticket_prefix(claim));
    const Answer created = create_with_parents(prefix, queue::Claimant::of(claim, {}).encode(),
                                               Lifetime::ephemeral_sequential, deadline);
    m_clock = Clock{StoreTime(Duration(created.created_ms)), now()};
    Snapshot snapshot = read(claim.key, Detail::admission, deadline);
    if (!note_own_ticket(claim, snapshot)) {
      throw Error(Fault::transient, "ZooKeeper does not list the node that it has just created");
    }
    return snapshot;
  }

  Snapshot look_again(const Claim& claim, const Deadline& deadline) override {
    return enter(claim, {}, deadline);
  }

  bool commit(const std::string& key, const Snapshot& base, const queue::Change& change,
              const Deadline& deadline) override {
    std::vector<Step> steps;
    if (change.record && (base.version != 0 || !change.record->empty())) {
      steps.push_back({base.version == 0        ? Kind::create
                       : change.record->empty() ? Kind::remove
                                                : Kind::set,
                       record_path(key), *change.record, base.version - 1});
    }
    if (change.promotion) {
      add_promotion(steps, base, *change.promotion);
    }
    bool removes = false;
    for (const Ticket& ticket : base.tickets) {
      if (std::ranges::contains(change.removed, ticket.who.owner)) {
        steps.push_back({Kind::remove, ticket_path(key, ticket)});
        removes = true;
      }
    }
    const Code code = steps.empty() ? Code::ok : session(deadline).transact(steps, deadline);
    if (code == Code::no_node && base.version == 0) {
      create_with_parents(records_path(), "", Lifetime::persistent, deadline);
    }
    // A ticket's removal wakes whoever watches it. Otherwise the woken hear of their own node.
    if (code == Code::ok && !removes) {
      touch_tickets(key, base, change.woken, deadline);
    }
    return code == Code::ok;
  }

  // A read would do for the one server, but only a write shows that the leader knows the session.
  bool extend(const Claim& claim, const Deadline& deadline) override {
    touch_clock(deadline);
    return note_own_ticket(claim, read(claim.key, Detail::admission, deadline));
  }

  // The leader hears of a session's requests only with its followers' next heartbeats.
  Duration validity(const Claim& claim) const override {
    return claim.has_process ? std::min(claim.lease, m_session->timeout() * 2 / 3) : claim.lease;
  }

  void await(std::span<const Claim> claims, const queue::Watched& watched,
             const Deadline& deadline) override try {
    if (!m_session || m_session->is_over()) {
      return;
    }
    for (const Claim& claim : claims) {
      Own& own = m_own[claim.key + claim.owner];
      const Answer answer = m_session->get(own.path, true, deadline);
      if (answer.code != Code::ok ||
          std::exchange(own.seen_version, answer.version) != answer.version) {
        return;
      }
    }
    if (std::ranges::all_of(watched, [&](const auto& item) {
          return still_there(item.first, item.second, deadline);
        })) {
      m_session->await_event(deadline);
    }
  } catch (const Error& error) {
    log::detail(error.what());
    os::sleep_until(deadline.within(50ms));
  }

  void survey(const ListQuery& query, Duration patience, const Visitor& visit) override {
    constexpr size_t k_batch = 24; // each read that is under way takes a descriptor
    std::set<std::string> wanted;
    std::ranges::copy_if(keys({now() + patience}), std::inserter(wanted, wanted.end()),
                         query.wanted);
    const Strings all(wanted.begin(), wanted.end());
    for (size_t first = 0; first < all.size(); first += k_batch) {
      const auto batch = std::span(all).subspan(first, std::min(k_batch, all.size() - first));
      const std::unique_ptr<ZooKeeperStorage, void (*)(ZooKeeperStorage*)> end(
          this, [](ZooKeeperStorage* self) {
            self->m_is_surveying = false;
            if (self->m_session) {
              self->m_session->forget_answers();
            }
          });
      m_is_surveying = true;
      ask_ahead(batch, {now() + patience});
      for (const std::string& key : batch) {
        visit(key, read(key, Detail::display, {now() + patience}));
      }
    }
  }

  size_t sweep(const Judge& is_obsolete, const Deadline& deadline) override {
    return sweep_among(keys(deadline), is_obsolete, deadline);
  }

  std::vector<Finding> diagnose(const Claim& trial, const Deadline& deadline) override {
    m_wanted_timeout = trial.lease;
    m_session.reset();
    touch_clock(deadline);
    const Duration granted = session(deadline).timeout();
    const std::string text =
        cat("asked for ", format_duration(m_wanted_timeout), ", got ", format_duration(granted));
    return {granted == m_wanted_timeout
                ? Finding{Finding::Level::ok, "session", text}
                : Finding{Finding::Level::warning, "session",
                          text + "; that, not --lease, is how long a lock outlives its holder",
                          "widen minSessionTimeout and maxSessionTimeout"}};
  }

private:
  struct Clock {
    StoreTime time;
    Instant read_at;
  };

  struct Own {
    std::string path;
    int64_t seen_version = 0;
  };

  std::string lock_path(const std::string& key) const { return cat(m_root, "/", node_name(key)); }
  std::string records_path() const { return m_root + "/.dlock"; }
  std::string record_path(const std::string& key) const {
    return cat(records_path(), "/", node_name(key));
  }
  std::string ticket_path(const std::string& key, const Ticket& ticket) const {
    return cat(lock_path(key), "/", ticket.name);
  }

  Strings keys(const Deadline& deadline) {
    Strings found;
    for (const std::string& path : {m_root.empty() ? "/" : m_root, records_path()}) {
      for (const std::string& name : session(deadline).children(path, false, deadline).children) {
        if (const auto key = percent_decode(name); key && node_name(*key) == name) {
          found.push_back(*key);
        }
      }
    }
    return found;
  }

  // For what read() will want, in its order: of the tickets, only one.
  void ask_ahead(std::span<const std::string> keys, const Deadline& deadline) {
    Session& link = session(deadline);
    for (const std::string& key : keys) {
      link.ask_ahead(Part::data, record_path(key), deadline);
      link.ask_ahead(Part::children, lock_path(key), deadline);
    }
    for (const std::string& key : keys) {
      if (const Strings names = link.children(lock_path(key), false, deadline).children;
          !names.empty()) {
        link.ask_ahead(Part::data, cat(lock_path(key), "/", names.front()), deadline);
      }
    }
  }

  Session& session(const Deadline& deadline) {
    if (!m_session || m_session->is_over()) {
      m_session.emplace(m_ensemble, m_wanted_timeout, deadline);
    }
    return *m_session;
  }

  // ZooKeeper tells the time only by stamping a write.
  void touch_clock(const Deadline& deadline) {
    Answer answer = session(deadline).set(records_path(), deadline);
    while (answer.code != Code::ok) {
      create_with_parents(records_path(), "", Lifetime::persistent, deadline);
      answer = session(deadline).set(records_path(), deadline);
    }
    m_clock = Clock{StoreTime(Duration(answer.modified_ms)), now()};
  }

  decltype(Snapshot::time) time() const {
    return m_clock->time + std::chrono::floor<std::chrono::microseconds>(now() - m_clock->read_at);
  }

  // A lock's own node is a container, which the server removes once it is empty.
  Answer create_with_parents(const std::string& path, const std::string& data, Lifetime lifetime,
                             const Deadline& deadline) {
    while (true) {
      Answer answer = session(deadline).create(path, data, lifetime, deadline);
      if (answer.code != Code::no_node) {
        return answer;
      }
      create_with_parents(path.substr(0, path.rfind('/')), "",
                          lifetime == Lifetime::ephemeral_sequential ? Lifetime::container
                                                                     : Lifetime::persistent,
                          deadline);
    }
  }

  std::optional<Ticket> read_ticket(const std::string& key, const std::string& name, Detail detail,
                                    const Deadline& deadline) {
    auto parsed = parse_ticket_name(name);
    if (!parsed) {
      return std::nullopt;
    }
    Ticket& ticket = parsed->ticket;
    if (parsed->expires) {
      ticket.is_unguarded = true;
      ticket.left = std::chrono::ceil<Duration>(*parsed->expires - time());
      if (ticket.left <= 0ms) {
        session(deadline).transact({{Kind::remove, ticket_path(key, ticket)}}, deadline);
        return std::nullopt;
      }
    }
    if (parsed->has_ancestors || (detail != Detail::admission && is_owner(ticket.who.owner))) {
      const Answer node = session(deadline).get(ticket_path(key, ticket), false, deadline);
      if (node.code != Code::ok) {
        return std::nullopt;
      }
      ticket.who = queue::Claimant::decode(node.data);
      ticket.who.since = StoreTime(Duration(node.created_ms));
    }
    return ticket;
  }

  bool note_own_ticket(const Claim& claim, const Snapshot& snapshot) {
    for (const Ticket& ticket : snapshot.tickets) {
      if (ticket.who.owner == claim.owner) {
        m_own[claim.key + claim.owner].path = ticket_path(claim.key, ticket);
        return true;
      }
    }
    return false;
  }

  // A nested run takes its parent's number, so that Curator's waiters stay behind it when the
  // parent has gone. A hold without a process needs a node that outlives the session.
  void add_promotion(std::vector<Step>& steps, const Snapshot& base,
                     const queue::Change::Promotion& promotion) {
    const Claim& claim = *promotion.claim;
    const std::string path = ticket_path(claim.key, *promotion.ticket);
    if (claim.has_process && promotion.position == promotion.ticket->position) {
      steps.push_back({Kind::check, path});
      return;
    }
    const auto expires = claim.has_process
                             ? std::nullopt
                             : std::optional(std::chrono::ceil<Duration>(time()) + claim.lease);
    const std::string twin = cat(lock_path(claim.key), "/",
                                 ticket_name(ticket_prefix(claim, expires), promotion.position));
    steps.push_back(
        {Kind::check, ticket_path(claim.key, *std::ranges::find(base.tickets, promotion.position,
                                                                &Ticket::position))});
    steps.push_back({Kind::create, twin, queue::Claimant::of(claim, {}).encode(), -1,
                     claim.has_process ? Lifetime::ephemeral : Lifetime::persistent});
    steps.push_back({Kind::remove, path});
    m_own[claim.key + claim.owner] = {twin};
  }

  void touch_tickets(const std::string& key, const Snapshot& base, const Strings& owners,
                     const Deadline& deadline) {
    for (const Ticket& ticket : base.tickets) {
      if (is_owner(ticket.who.owner) && std::ranges::contains(owners, ticket.who.owner)) {
        const std::string path = ticket_path(key, ticket);
        session(deadline).transact(
            {{Kind::set, path, session(deadline).get(path, false, deadline).data}}, deadline);
      }
    }
  }

  // Sets the watch: on the one predecessor, or on the list where any of several holders will do.
  bool still_there(const std::string& key, const std::vector<Ticket>& watched,
                   const Deadline& deadline) {
    if (watched.size() <= 1) {
      return watched.empty() ||
             m_session->get(ticket_path(key, watched.front()), true, deadline).code == Code::ok;
    }
    const Strings names = m_session->children(lock_path(key), true, deadline).children;
    return std::ranges::all_of(
        watched, [&names](const Ticket& t) { return std::ranges::contains(names, t.name); });
  }

  Ensemble m_ensemble;
  std::string m_root;
  Duration m_wanted_timeout = k_idle_session;
  std::optional<Session> m_session;
  std::optional<Clock> m_clock;
  bool m_is_surveying = false;
  std::map<std::string, Own> m_own;
};

} // namespace

std::unique_ptr<Backend> open(const StoreOptions& options) {
  const Url url = Url::parse(options.url);
  std::string root = url.path;
  root.resize(root.find_last_not_of('/') + 1);
  for (const std::string_view part :
       split(root.empty() ? "x" : std::string_view(root).substr(1), '/')) {
    if (part.empty() || part == "." || part == ".." || printable(part) != part ||
        !url.query.empty()) {
      throw bad_url("write it as zk://HOST:PORT,HOST:PORT/ROOT, with a plain path");
    }
  }
  Ensemble ensemble{url.addresses(k_default_port)};
  if (url.user) {
    ensemble.digest = [options, url] {
      return cat(*url.user, ":", options.choose_password(url.password).value_or(""));
    };
  } else if (url.password || options.password) {
    throw bad_url("there is a password but no user, so the nodes would be open to all; write "
                  "zk://USER@HOST, or drop the password");
  }
  return queue::make_backend(
      std::make_unique<ZooKeeperStorage>(std::move(ensemble), std::move(root)));
}

} // namespace dlock::zookeeper
