#include "backend/kubernetes/backend.hpp"

#include "backend/kubernetes/follower.hpp"
#include "backend/queue/settling.hpp"
#include "backend/web/watch_pause.hpp"
#include "os/host.hpp"

#include <utility>

namespace dlock::kubernetes {

namespace {

using queue::Snapshot;

class KubernetesStorage final : public queue::Storage {
public:
  explicit KubernetesStorage(Settings settings) : m_api(std::move(settings)) {}

  // It has room for many clients, but of those that write one Lease at once, all but one repeat it.
  std::string scarce_server() override {
    return m_api.client().is_connected() ? ""
                                         : cat(m_api.client().address().text(), "/", m_api.space());
  }

  Snapshot read(const std::string& key, Detail detail, const Deadline& deadline) override {
    Lease& lease = follower(key).refresh(deadline);
    if (detail != Detail::admission && lease.object().is_null()) {
      m_api.require_namespace(deadline);
    }
    return shown(key, lease.snapshot(time(), detail != Detail::admission));
  }

  // The ticket is stored with the decision that follows, which saves a write.
  Snapshot enter(const Claim& claim, Duration /*patience*/, const Deadline& deadline) override {
    // A holder can do with its checks, but a queue that polled would be a burden to the cluster.
    if (m_was_denied_watch) {
      follower(claim.key).listen(deadline);
      m_was_denied_watch = false;
    }
    Lease& lease = follower(claim.key).refresh(deadline);
    lease.enter(claim, time());
    return shown(claim.key, lease.snapshot(time()));
  }

  Snapshot look_again(const Claim& claim, const Deadline& deadline) override {
    return enter(claim, {}, deadline);
  }

  std::optional<Snapshot> recall(const Claim& claim) override try {
    Follower& known = follower(claim.key);
    return known.catch_up() && !known.lease().object().is_null()
               ? std::optional(known.lease().snapshot(time()))
               : std::nullopt;
  } catch (const Error&) {
    return std::nullopt; // the watch has ended
  }

  bool commit(const std::string& key, const Snapshot& base, const queue::Change& change,
              const Deadline& deadline) override {
    Follower& known = follower(key);
    Lease changed = known.lease();
    // An extension since `base` may have met another client's write.
    if (change.record && changed.record() != base.record) {
      return false;
    }
    const Time at = time();
    return !(changed.apply(change, at) || known.is_in_doubt()) ||
           known.save(std::move(changed), at, deadline);
  }

  bool extend(const Claim& claim, const Deadline& deadline) override {
    Follower& known = follower(claim.key);
    bool is_first = true;
    const auto step = [&]() -> std::optional<bool> {
      Lease changed = std::exchange(is_first, false) ? known.lease() : known.refresh(deadline);
      const Time at = time();
      if (!changed.extend(claim, at)) {
        return false;
      }
      return known.save(std::move(changed), at, deadline) ? std::optional(true) : std::nullopt;
    };
    return queue::until_settled(deadline, step, 10ms); // a holder does not yield to a crowd
  }

  void await(std::span<const Claim> claims, const queue::Watched& watched,
             const Deadline& deadline) override try {
    std::vector<pollfd> events;
    for (const Claim& claim : claims) {
      events.push_back({follower(claim.key).listen(deadline), POLLIN, 0});
    }
    const auto is_called = [&](const Claim& claim) { return has_news(claim, watched); };
    // All of them, since each is then vouched for.
    while (std::ranges::count_if(claims, is_called) == 0 && os::wait_for_any(events, deadline)) {
    }
    for (const Claim& claim : claims) {
      follower(claim.key).vouch();
    }
  } catch (const Error& error) {
    m_was_denied_watch = error.fault() == Fault::denied && !watched.empty();
    m_pause.after(error, deadline);
  }

  void survey(const ListQuery& query, Duration patience, const Visitor& visit) override {
    m_api.require_namespace({now() + patience});
    m_api.list(
        "", [patience] { return Deadline{now() + patience}; },
        [&](Json object) {
          if (const auto key = Lease::key_of(object);
              key && key->starts_with(query.prefix) && query.wanted(*key)) {
            visit(*key, Lease(*key, std::move(object)).snapshot(time(), true));
          }
        });
  }

  size_t sweep(const Judge& is_obsolete, const Deadline& deadline) override {
    size_t seen = 0;
    size_t removed = 0;
    const int first = static_cast<unsigned char>(os::random_bytes(1).front());
    for (int part = first; part < first + k_parts && seen < queue::k_sweep_size; ++part) {
      m_api.list(
          selector_of_part(part % k_parts), [&deadline] { return deadline; },
          [&](const Json& object) {
            ++seen;
            const Time past{m_api.client().time_bounds(), m_api.client().time_long_past()};
            if (const auto key = Lease::key_of(object);
                key && is_obsolete(*key, Lease(*key, object).snapshot(past))) {
              removed += m_api.remove(object, deadline) ? 1U : 0U;
            }
          });
    }
    return removed;
  }

  std::vector<Finding> diagnose(const Claim& trial, const Deadline& deadline) override {
    using Level = Finding::Level;
    Strings missing;
    for (const char* const verb : {"get", "list", "watch", "create", "update", "delete"}) {
      if (!m_api.allows(verb, deadline)) {
        missing.emplace_back(verb);
      }
    }
    std::vector<Finding> findings{
        {Level::ok, "server",
         cat("Kubernetes ", m_api.version(deadline), ", namespace ", m_api.space())},
        missing.empty() ? Finding{Level::ok, "rights", "every verb that dlock uses is allowed"}
                        : Finding{Level::problem, "rights",
                                  cat("this account may not ", join(missing, " or "), " Leases"),
                                  "add that to its Role, as dlock-stores(7) shows"}};
    if (const Json& left = follower(trial.key).lease().object();
        missing.empty() && !left.is_null()) {
      m_api.remove(left, deadline);
    }
    if (m_api.client().site().is_unverified()) {
      findings.push_back(unverified_tls());
    }
    return findings;
  }

private:
  Follower& follower(const std::string& key) {
    return m_followers.try_emplace(key, m_api, key).first->second;
  }

  Time time() const { return {m_api.client().time_bounds(), m_api.client().time()}; }

  // Notes how often each ticket had been woken when the caller last looked.
  Snapshot shown(const std::string& key, Snapshot snapshot) {
    auto& calls = m_calls_heard[key];
    calls.clear();
    for (const queue::Ticket& ticket : snapshot.tickets) {
      calls[ticket.who.owner] = follower(key).lease().calls_to(ticket.who.owner).value_or(0);
    }
    return snapshot;
  }

  bool has_news(const Claim& claim, const queue::Watched& watched) {
    Follower& known = follower(claim.key);
    if (!known.catch_up() ||
        known.lease().calls_to(claim.owner) != m_calls_heard[claim.key][claim.owner]) {
      return true;
    }
    const auto ahead = watched.find(claim.key);
    return ahead != watched.end() &&
           std::ranges::any_of(ahead->second, [&](const queue::Ticket& ticket) {
             return !known.lease().calls_to(ticket.who.owner);
           });
  }

  Api m_api;
  std::map<std::string, Follower> m_followers;
  std::map<std::string, std::map<std::string, int64_t>> m_calls_heard; // by key and owner
  web::WatchPause m_pause;
  bool m_was_denied_watch = false;
};

} // namespace

std::unique_ptr<Backend> open(const StoreOptions& options) {
  return queue::make_backend(std::make_unique<KubernetesStorage>(Settings::read(options)));
}

} // namespace dlock::kubernetes
