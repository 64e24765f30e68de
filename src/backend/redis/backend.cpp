#include "backend/redis/backend.hpp"

#include "backend/redis/client/errors.hpp"
#include "backend/redis/diagnosis.hpp"
#include "backend/redis/keys.hpp"
#include "backend/redis/listening.hpp"
#include "backend/redis/listing.hpp"
#include "backend/redis/offers.hpp"
#include "backend/redis/sweeping.hpp"
#include "backend/redis/vetting.hpp"

#include <unistd.h>

#include <utility>

namespace dlock::redis {

namespace {

constexpr Duration k_polling_interval = 50ms;
// A Java reader's renewal can cut a read lock's life to Redisson's default watchdog time-out.
constexpr Duration k_longest_read_trust = 30s;

// Orders the requests of one host, across processes.
int64_t serial_at(Instant time) {
  return time.time_since_epoch() / 1us;
}

Duration trusted_lease(const Claim& claim) {
  return claim.type.access == Access::shared ? std::min(claim.lease, k_longest_read_trust)
                                             : claim.lease;
}

class RedisBackend final : public Backend {
public:
  explicit RedisBackend(const StoreOptions& options)
      : m_router(Settings::read(options)), m_timeout(options.timeout) {}

  bool leaves_no_trace() const override { return true; }

  Attempt try_acquire(const Claim& claim, IfBusy if_busy, const Deadline& deadline) override {
    Wait& wait = m_waits[claim.key + claim.owner];
    if (const auto offer =
            read_offer(std::exchange(wait.message, {}), serial_at(wait.sent), wait.sent)) {
      wait.may_hold = true;
      m_unconfirmed_token = offer->token;
      return settled(*offer);
    }
    m_unconfirmed_token = 0;
    wait.sent = now();
    Duration settle{};
    const Reply reply = m_router.run(
        request_for(claim, if_busy, wait), deadline, [&](Server& server, const Reply& answer) {
          if (answer["result"].text == "granted") {
            settle = vet_grant(m_router, server, claim, answer, deadline);
          } else if (answer["info"]) {
            server.is_trusted_with_offers = may_trust_offers(server, Info(answer["info"].text));
          }
        });
    if (reply["result"].text == "other_zone" && claim.tick &&
        reply["zone_rule"].text != wait.twin_zone &&
        claim.tick->is_same_in(reply["zone_rule"].text)) {
      wait.twin_zone = reply["zone_rule"].text;
      return try_acquire(claim, if_busy, deadline);
    }
    wait = {.sent = wait.sent,
            .ticket = reply["ticket"].text,
            .retry_at = now() + Duration(reply["retry_in"].integer),
            .is_lookout = static_cast<bool>(reply["public"]),
            .is_behind = reply["holder"] && reply["place"].integer > 1,
            .may_hold = static_cast<bool>(reply["token"]),
            .twin_zone = wait.twin_zone};
    Attempt attempt = read_attempt(claim, reply, settle);
    m_sweeper.enlist(claim.key, reply, deadline);
    if (!claim.has_process) {
      m_sweeper.sweep(deadline); // no release may follow
    }
    return attempt;
  }

  Strings await_change(std::span<const Claim> claims, const Deadline& deadline) override {
    std::map<Server*, Strings> channels;
    Deadline until = deadline;
    for (const Claim& claim : claims) {
      const Wait& wait = m_waits[claim.key + claim.owner];
      const Keys keys(claim.key);
      Strings& own = channels[m_router.connected(claim.key)];
      own.push_back(keys.private_channel(claim.owner));
      std::ranges::copy(wait.is_lookout ? keys.public_channels() : Strings(),
                        std::back_inserter(own));
    }
    std::vector<Server*> servers;
    for (const auto& [server, names] : channels) {
      if (server == nullptr ||
          (subscribe(m_router, *server, names, deadline.within(m_timeout / 2)) &&
           !has_missed_nothing(claims, *server, deadline.within(m_timeout / 2)))) {
        return {};
      }
      servers.push_back(server);
      until = server->listener ? until : until.within(k_polling_interval);
    }
    for (const Claim& claim : claims) {
      until = until.no_later_than(m_waits[claim.key + claim.owner].retry_at);
    }
    return due_after(claims, await_messages(servers, until));
  }

  // A release passes over a waiter that does not listen.
  void before_pause() override { m_router.hang_up_listeners(); }

  HoldStatus renew(const Claim& claim, const Deadline& deadline) override {
    const Reply reply =
        m_router.run(Request("renew", claim), deadline, [&](Server& server, const Reply& answer) {
          if (answer["standing"].text != "lost") {
            vet_renewal(m_router, server, answer, deadline);
          }
        });
    HoldStatus status = read_status(claim, reply);
    m_unconfirmed_token = status.standing == Standing::lost ? m_unconfirmed_token : 0;
    status.valid_for = trusted_lease(claim);
    return status;
  }

  HoldStatus check(const Claim& claim, const Deadline& deadline) override {
    const Reply reply = m_router.run(Request("check", claim), deadline);
    // Every sharer's renewal alerts all the others, so a crowd of them looks less often.
    m_next_look = now() + std::min(Duration(reply["sharers"].integer), k_check_interval);
    return read_status(claim, reply);
  }

  HoldStatus record(const Claim& claim, const ReleaseReport& report,
                    const Deadline& deadline) override {
    const Reply reply = store_result(Request("record", claim), claim, report, deadline);
    HoldStatus status = read_status(claim, reply);
    m_sweeper.enlist(claim.key, reply, deadline);
    return status;
  }

  void await_threat(std::span<const Claim> claims, const Deadline& deadline) override {
    std::vector<Server*> servers;
    for (const Claim& claim : claims) {
      Server* const server = m_router.connected(claim.key);
      if (server == nullptr || track_keys(m_router, *server, deadline.within(m_timeout / 2))) {
        return;
      }
      if (!std::ranges::contains(servers, server)) {
        servers.push_back(server);
      }
    }
    if (!await_messages(servers, deadline.within(k_check_interval)).empty()) {
      os::sleep_until(deadline.no_later_than(m_next_look));
    }
  }

  bool release(const Claim& claim, const ReleaseReport& report, const Deadline& deadline) override {
    m_waits.erase(claim.key + claim.owner);
    const Request request = Request("release", claim)
                                .with("serial", serial_at(now()))
                                .with("offer", m_unconfirmed_token)
                                .with("caller", cat(m_identity, "-", getpid()));
    const Reply reply = store_result(request, claim, report, deadline);
    m_sweeper.enlist(claim.key, reply, deadline);
    if (report.outcome != Outcome::cancelled) {
      m_sweeper.sweep(deadline);
    }
    return static_cast<bool>(reply["held"]);
  }

  LockState inspect(const std::string& key, const Deadline& deadline) override {
    return read_lock_state(key, m_router.run(Request("inspect", key), deadline, {}, k_large_reply));
  }

  std::vector<LockState> list(const ListQuery& query, Duration patience) override {
    return list_locks(m_router, query, patience);
  }

  LockState revoke(const std::string& key, const std::string& owner, const Revocation& revocation,
                   const Deadline& deadline) override {
    const Request request = Request("revoke", key, owner).with(revocation);
    return read_lock_state(key, m_router.run(request, deadline, {}, k_large_reply));
  }

  LockState freeze(const std::string& key, const FreezeOrder& order,
                   const Deadline& deadline) override {
    const Request request = Request("freeze", key)
                                .with("by", order.by)
                                .with("note", order.note)
                                .with("length", order.length.value_or(0ms));
    const auto vet = [&](Server& server, const Reply& answer) {
      vet_freeze(m_router, server, answer, deadline);
    };
    const Reply reply = m_router.run(request, deadline, vet, k_large_reply);
    m_sweeper.enlist(key, reply, deadline);
    m_sweeper.sweep(deadline);
    return read_lock_state(key, reply);
  }

  LockState thaw(const std::string& key, const Deadline& deadline) override {
    return read_lock_state(key, m_router.run(Request("thaw", key), deadline, {}, k_large_reply));
  }

  std::vector<Finding> diagnose(const Claim& trial, const Deadline& deadline) override {
    return diagnose_servers(m_router, trial, deadline);
  }

private:
  // What the last attempt said about waiting.
  struct Wait {
    Instant sent;
    std::string ticket;
    Instant retry_at;
    bool is_lookout = false; // it listens for Java's releases on behalf of its lane
    bool is_behind = false;  // a holder and another waiter
    bool summoned = false;
    bool may_hold = false;
    std::string twin_zone; // the rule of the zone on record, once it is known to give our ticks
    std::string message;   // the last that was meant for it
  };

  Request request_for(const Claim& claim, IfBusy if_busy, Wait& wait) {
    const Server* const server = m_router.connected(claim.key);
    const bool listening = server != nullptr &&
                           server->channels.contains(Keys(claim.key).private_channel(claim.owner));
    const bool takes_offer =
        listening && server->is_trusted_with_offers && could_take_offer(m_router, claim);
    Request request(claim.tick ? "acquire_tick" : "acquire", claim);
    request.with("serial", serial_at(wait.sent))
        .flag("queue", if_busy == IfBusy::queue)
        .flag("stand_by", if_busy == IfBusy::stand_by)
        .with("twin_zone", wait.twin_zone)
        .with("ticket", wait.ticket)
        .flag("listening", listening)
        .flag("takes_offer", takes_offer)
        .flag("public", wait.is_lookout)
        .flag("summoned", wait.summoned)
        .flag("again", std::exchange(wait.may_hold, true));
    return request;
  }

  // Asks for an offer, once the subscription stands. Any other claim learns more from an attempt.
  bool has_missed_nothing(std::span<const Claim> claims, const Server& server,
                          const Deadline& deadline) try {
    const Claim& claim = claims.front();
    Wait& wait = m_waits[claim.key + claim.owner];
    if (!wait.is_behind || !server.listener || !server.is_trusted_with_offers ||
        !could_take_offer(m_router, claim)) {
      return false;
    }
    wait.sent = now();
    const Request request = Request("listen", claim)
                                .with("serial", serial_at(wait.sent))
                                .flag("listening", true)
                                .flag("takes_offer", true);
    const Duration pause(m_router.run(request, deadline)["retry_in"].integer);
    wait.retry_at = now() + pause;
    return pause > 0ms;
  } catch (const Error&) {
    return false; // the attempt meets the same trouble, and reports it
  }

  // A restart may hide behind a broken connection.
  Grant settled(Grant grant) {
    grant.settle = std::max(grant.settle, m_router.take_breakage() ? k_settle : 0ms);
    return grant;
  }

  // A success that keeps other runs from starting must outlive a failover, as a grant must.
  Reply store_result(Request request, const Claim& claim, const ReleaseReport& report,
                     const Deadline& deadline) {
    const bool must_last = report.outcome == Outcome::ran && claim.leaves_success_mark();
    return m_router.run(request.with(report).flag("describe", must_last), deadline,
                        [&](Server& server, const Reply& answer) {
                          if (must_last) {
                            vet_renewal(m_router, server, answer, deadline);
                          }
                        });
  }

  // Those that were summoned, unless something else has happened too.
  Strings due_after(std::span<const Claim> claims, const std::vector<Heard>& heard) {
    Strings due;
    int64_t summons = 0;
    for (const Claim& claim : claims) {
      Wait& wait = m_waits[claim.key + claim.owner];
      const std::string own_channel = Keys(claim.key).private_channel(claim.owner);
      wait.summoned = false;
      for (const auto& [channel, message] : heard) {
        if (channel == own_channel) {
          ++summons;
          wait.summoned = true;
          wait.message = message;
        }
      }
      if (wait.summoned || now() >= wait.retry_at) {
        due.push_back(claim.key);
      }
    }
    return summons == std::ssize(heard) ? due : Strings();
  }

  Attempt read_attempt(const Claim& claim, const Reply& reply, Duration settle) {
    const std::string& result = reply["result"].text;
    if (const auto token = reply["token"].number(); token && result == "granted") {
      return settled({*token, reply["slot"].number(), trusted_lease(claim),
                      std::max(settle, Duration(reply["settle"].integer))});
    }
    if (result == "busy") {
      const StoreTime time(Duration(reply["now"].integer));
      const auto party = [&](std::string_view name) {
        return reply[name] ? std::optional(read_party(reply[name], time)) : std::nullopt;
      };
      return Busy{time,
                  party("holder"),
                  reply["holders"].integer,
                  reply["place"].integer,
                  static_cast<bool>(reply["own_tick"]),
                  read_freeze(reply["freeze"]),
                  party("newer")};
    }
    if (result == "deduplicated") {
      return Deduplicated();
    }
    if (result == "wrong_size") {
      throw wrong_size(claim, reply["permits"].number());
    }
    if (claim.tick && result == "tick_is_ahead") {
      throw tick_is_ahead(claim, *claim.tick, StoreTime(Duration(reply["now"].integer)));
    }
    if (claim.tick && result == "other_zone") {
      throw other_zone(claim, *claim.tick, read_schedule(reply));
    }
    throw result == "write_inside_read" ? write_inside_read(claim) : not_the_scripts(claim);
  }

  HoldStatus read_status(const Claim& claim, const Reply& reply) {
    const std::string& standing = reply["standing"].text;
    if (standing.empty()) {
      throw not_the_scripts(claim);
    }
    return {standing == "held"      ? Standing::held
            : standing == "revoked" ? Standing::revoked
                                    : Standing::lost,
            {reply["by"].text, reply["note"].text, static_cast<bool>(reply["now"])}};
  }

  Error not_the_scripts(const Claim& claim) {
    return foreign_reply_error(m_router.connected(claim.key)->commands.address());
  }

  Router m_router;
  Sweeper m_sweeper{m_router};
  Duration m_timeout;
  int64_t m_identity = serial_at(now());
  int64_t m_unconfirmed_token = 0; // of an offer that was taken
  std::map<std::string, Wait> m_waits;
  Instant m_next_look;
};

} // namespace

std::unique_ptr<Backend> open(const StoreOptions& options) {
  return std::make_unique<RedisBackend>(options);
}

} // namespace dlock::redis
