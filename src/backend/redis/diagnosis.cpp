#include "backend/redis/diagnosis.hpp"

#include "backend/redis/keys.hpp"
#include "backend/redis/listening.hpp"
#include "backend/redis/replication.hpp"
#include "backend/redis/sweeping.hpp"
#include "backend/redis/vetting.hpp"
#include "lock/retry.hpp"

namespace dlock::redis {

namespace {

using Level = Finding::Level;
using Findings = std::vector<Finding>;

constexpr const char* k_grant = "grant it, as dlock-stores(7) shows, or pass the proxy by";

Finding check_version(const Info& info, const net::Address& address) {
  std::string name = cat("Redis ", info["redis_version"]);
  for (const char* const other : {"Valkey", "Kvrocks", "Dragonfly"}) {
    const std::string_view version = info[to_lower(other) + "_version"];
    name = version.empty() ? name : cat(other, " ", version);
  }
  const std::string text = cat(name, " at ", address.text());
  if (name.starts_with("Redis") && !is_at_least(info["redis_version"], 6, 2)) {
    return {Level::problem, "server", text, "upgrade to Redis 6.2 or later"};
  }
  return {Level::ok, "server", text};
}

Finding check_eviction(const Info& info) {
  const std::string_view policy = info["maxmemory_policy"];
  if (policy.empty()) {
    return info.spares_lasting_keys()
               ? Finding{Level::ok, "eviction", "this server evicts nothing"}
               : Finding{Level::warning, "eviction",
                         "the server does not say whether it evicts keys", "ask its provider"};
  }
  if (policy == "noeviction") {
    return {Level::ok, "eviction", "maxmemory-policy is noeviction"};
  }
  const bool has_limit = info["maxmemory"] != "0";
  return {has_limit ? Level::problem : Level::warning, "eviction",
          cat("maxmemory-policy ", policy, " can evict a held lock, which stops its job",
              info.spares_lasting_keys() ? "" : ", and a dedupe mark or a minimum hold",
              has_limit ? "" : ", once maxmemory is set"),
          "set maxmemory-policy noeviction"};
}

Finding check_persistence(const Info& info) {
  if (info["aof_enabled"] == "1") {
    return {Level::ok, "persistence", "the append-only file is on"};
  }
  if (info["aof_enabled"].empty()) {
    return {Level::warning, "persistence", "the server does not say whether a restart loses locks",
            "see its own manual"};
  }
  return {Level::warning, "persistence",
          "a restart loses held locks, and so stops their jobs, and may lose schedules and dedupe "
          "marks",
          "set appendonly yes and appendfsync always"};
}

Finding check_replicas(Router& router, std::optional<size_t> online, const net::Address& address) {
  const size_t known = router.topology().known_replicas(address);
  if (router.settings().replicas == 0 && online != 0) {
    return {
        Level::warning, "replicas",
        cat(online ? "" : "if there are any, ", "a failover can hand a held lock to someone else"),
        "use --replicas auto"};
  }
  if (!online) {
    return {Level::warning, "replicas", "the server does not say how many there are",
            "grant +info"};
  }
  if (*online < known) {
    return {Level::warning, "replicas", cat(*online, " of ", known, " are connected"),
            "bring the others back"};
  }
  return {Level::ok, "replicas", online == 0 ? "none" : cat(*online, " connected")};
}

Finding check_failover(const Topology::Failover& failover, Duration lease) {
  if (!failover.takes) {
    return {Level::warning, "failover",
            cat(failover.setting, " cannot be read, so it is not known whether a job outlives one"),
            "keep --lease above three times that setting and 4s"};
  }
  const bool is_outlived = *failover.takes * 2 <= lease;
  return {is_outlived ? Level::ok : Level::warning, "failover",
          cat("one takes up to ", format_duration(*failover.takes), ", and a job with a lease of ",
              format_duration(lease),
              is_outlived ? " outlives that" : " may be stopped before it ends"),
          is_outlived ? ""
                      : cat("give --lease ", format_duration(*failover.takes * 2),
                            " or more, or lower ", failover.setting)};
}

// On a connection of its own, since a proxy may hang up.
Reply probe(Router& router, const net::Address& address, const Command& command,
            const Deadline& deadline) {
  return patiently(time_until(deadline.at), [&](const Deadline& half) {
    Connection connection = router.dial(address, half);
    return router.ask(connection, command, half);
  });
}

// With the calls that a waiter and a holder make.
void try_listening(Findings& findings, Router& router, const Claim& trial,
                   const Deadline& deadline) {
  const std::string channel = Keys(trial.key).private_channel(trial.owner);
  subscribe(router, *router.connected(trial.key), {channel}, deadline.share(4));
  router.run(Request("ring", trial), deadline);
  Server& server = *router.connected(trial.key);
  if (!server.listener) {
    findings.push_back(
        {Level::warning, "wake-up", "SUBSCRIBE is denied, so waiters poll", k_grant});
  } else if (await_messages({&server}, deadline.share(4)).empty()) {
    findings.push_back({Level::warning, "wake-up",
                        "PUBLISH is denied or lost, so waiters enter up to a second late",
                        k_grant});
  } else {
    findings.push_back({Level::ok, "wake-up", "a trial message arrived"});
  }
  // A balancer may put the first few connections through to a replica.
  for (int tries = 0; tries < 4 && !server.tracking; ++tries) {
    server.track_again_at = now();
    track_keys(router, server, deadline.share(8));
  }
  findings.push_back(
      server.tracking
          ? Finding{Level::ok, "tracking", "the server reports changes to a held lock"}
          : Finding{Level::warning, "tracking",
                    "CLIENT TRACKING is denied, so a lost lock is noticed up to a second late",
                    k_grant});
}

void try_index(Findings& findings, Router& router, const Deadline& deadline) try {
  Sweeper(router).try_index(deadline.share(2));
} catch (const Error& error) {
  findings.push_back(
      {Level::warning, "marks",
       cat("old marks cannot be cleared out: ", cut(error.what(), "; ").before),
       cat("allow the keys of ", router.settings().prefix, "dlock-marks as those of a lock")});
}

void check_primary(Findings& findings, Router& router, const net::Address& address,
                   const Info& info, std::optional<size_t> replicas) {
  if (info) {
    findings.insert(findings.end(),
                    {check_version(info, address), check_eviction(info), check_persistence(info)});
  } else {
    findings.push_back(
        {Level::warning, "server",
         "INFO is denied, so version, eviction and persistence are unknown, each run waits 300ms "
         "in case of a restart, and --dedupe and --min-hold need --allow-eviction",
         k_grant});
  }
  findings.push_back(check_replicas(router, replicas, address));
}

} // namespace

Findings diagnose_servers(Router& router, const Claim& trial, const Deadline& deadline) {
  Findings findings;
  std::optional<Info> own;
  std::optional<size_t> own_replicas;
  net::Address home;
  const auto describe = [&](Server& server, const Reply& reply) {
    home = server.commands.address();
    own = learn_about(router, server, reply, deadline);
    own_replicas = router.settings().replicas ? own->replicas_online()
                                              : count_replicas(router, server, *own, deadline);
  };
  router.run(Request("describe", trial), deadline, describe);
  check_primary(findings, router, home, own.value_or(Info("")), own_replicas);
  try_listening(findings, router, trial, deadline);
  if (own.value_or(Info(""))["maxmemory_policy"] != "noeviction") {
    try_index(findings, router, deadline);
  }

  const Addresses primaries = router.topology().primaries(deadline);
  for (const net::Address& address : primaries.size() > 1 ? primaries : Addresses()) {
    if (address != home) {
      const Reply reply = probe(router, address, {"INFO"}, deadline);
      const Info info(reply.is_error() ? "" : reply.text);
      check_primary(findings, router, address, info, info.replicas_online());
    }
  }
  if (probe(router, home, {"SCAN", "0", "COUNT", "1"}, deadline).is_error()) {
    findings.push_back(
        {Level::warning, "listing", "SCAN is denied, so list and stats fail", k_grant});
  }
  const auto has_replicas = [&router](const net::Address& address) {
    return router.topology().known_replicas(address) > 0;
  };
  if (router.topology().has_arbiter() && std::ranges::any_of(primaries, has_replicas)) {
    findings.push_back(check_failover(router.topology().failover(deadline), trial.lease));
  }
  if (router.settings().tls && router.settings().tls->verify == net::Verify::none) {
    findings.push_back(unverified_tls());
  }
  return findings;
}

} // namespace dlock::redis
