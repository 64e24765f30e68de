#include "backend/redis/replication.hpp"

#include "backend/redis/client/errors.hpp"

namespace dlock::redis {

namespace {

// The replicas that have the write, which are the `acknowledged` furthest ahead, and those that are
// still loading.
std::set<net::Address> covered_replicas(const Info& info, size_t acknowledged) {
  std::vector<Info::Replica> replicas = info.replicas();
  std::ranges::sort(replicas, std::greater(), &Info::Replica::offset);
  std::set<net::Address> covered;
  size_t online = 0;
  for (const Info::Replica& replica : replicas) {
    if (replica.is_loading || ++online <= acknowledged) {
      covered.insert(replica.address);
    }
  }
  return covered;
}

size_t count_of(const Reply& reply) {
  return static_cast<size_t>(std::max<int64_t>(reply.number().value_or(0), 0));
}

Error unsafe(const Server& server, std::string_view cause, std::string_view cure) {
  return {Fault::unsuitable, cat("Redis at ", server.commands.address().text(), " ", cause,
                                 ", so a failover could give the lock a second holder; ", cure)};
}

// To a connection that has not written, every replica is up to date. Before 7.2 any command counts
// as a write, AUTH too.
std::optional<size_t> count_by_waiting(Router& router, const Server& server,
                                       const Deadline& deadline) {
  const Login& login = router.settings().login;
  const bool greets = login.user || login.password || login.database != 0;
  if (!server.hello || server.refused.contains("WAIT") ||
      (greets && !is_at_least(server.hello["version"].text, 7, 2))) {
    return std::nullopt;
  }
  Connection fresh = router.dial(server.commands.address(), deadline);
  const Reply answer = router.ask(fresh, {"WAIT", "0", "0"}, deadline);
  return answer.is_error() ? std::nullopt : std::optional(count_of(answer));
}

} // namespace

size_t count_replicas(Router& router, Server& server, const Info& info, const Deadline& deadline) {
  const net::Address& address = server.commands.address();
  const bool has_arbiter = router.topology().has_arbiter();
  // A primary without a backlog has had no replica for an hour.
  if (server.in_cluster == true && !has_arbiter && info["repl_backlog_active"] != "0") {
    throw unsafe(server, "is in a cluster that will not list its nodes",
                 "grant +cluster|nodes, or give --replicas N");
  }
  if (const auto online = info.replicas_online()) {
    return *online;
  }
  if (const Reply role = router.ask_if_offered(server, {"ROLE"}, deadline)) {
    if (role.at(0).text != "master") {
      throw reply_error(address, "READONLY it is a replica");
    }
    return role.at(2).items.size();
  }
  if (has_arbiter) {
    return router.topology().known_replicas(address);
  }
  if (const auto online = count_by_waiting(router, server, deadline)) {
    return *online;
  }
  throw unsafe(server, "will not say whether it has replicas",
               "grant +info, or give their number as --replicas N, which may be 0");
}

void await_replication(Router& router, Server& server, const Info& info, const Deadline& deadline) {
  const std::optional<int> demanded = router.settings().replicas;
  Topology& topology = router.topology();
  const net::Address& address = server.commands.address();
  const size_t online =
      demanded ? static_cast<size_t>(*demanded) : count_replicas(router, server, info, deadline);
  // A primary that is cut off comes to see no replicas, so only an arbiter can write one off.
  const bool asks_arbiter = !demanded && topology.has_arbiter();
  server.most_replicas = std::max({server.most_replicas, online, topology.known_replicas(address)});
  const size_t needed = asks_arbiter ? server.most_replicas : online;
  if (needed == 0) {
    return;
  }
  const Duration patience = std::clamp<Duration>(time_until(deadline.at) / 3, 1ms, 1s);
  const Reply answer =
      router.ask_if_offered(server, {"WAIT", cat(online), cat(patience.count())}, deadline);
  if (!answer) {
    throw unsafe(server, "has replicas but does not offer WAIT",
                 "grant +wait or pass the proxy by, or accept that with --replicas 0");
  }
  const size_t acknowledged = count_of(answer);
  if (acknowledged >= needed) {
    return;
  }
  if (asks_arbiter) {
    const Info later(router.ask_if_offered(server, {"INFO", "replication"}, deadline).text);
    if (topology.confirms(address, covered_replicas(later, acknowledged), deadline)) {
      return;
    }
  }
  throw Error(Fault::transient,
              cat("only ", acknowledged, " of ", needed, " replicas of Redis at ", address.text(),
                  " acknowledged the lock; mend the replication, or set --replicas"));
}

} // namespace dlock::redis
