#include "backend/redis/replication.hpp"

#include "backend/redis/client/errors.hpp"

namespace dlock::redis {

namespace {

// The replicas that have the write, which are the `acknowledged` furthest ahead, and those still
// loading their first copy from this primary, for which no job can wait.
std::set<net::Address> covered_replicas(const std::string& info, size_t acknowledged) {
  std::set<net::Address> covered;
  std::multimap<int64_t, net::Address, std::greater<>> by_offset;
  for (const std::string_view line : split(info, '\n')) {
    std::map<std::string_view, std::string_view> fields;
    for (const std::string_view item : split(trim(cut(line, ":").after.value_or("")), ',')) {
      fields[cut(item, "=").before] = cut(item, "=").after.value_or("");
    }
    if (const auto port = to_integer(fields["port"]); port && line.starts_with("slave")) {
      const net::Address address{std::string(fields["ip"]), static_cast<int>(*port)};
      if (fields["state"] == "online") {
        by_offset.emplace(to_integer(fields["offset"]).value_or(0), address);
      } else {
        covered.insert(address);
      }
    }
  }
  for (auto replica = by_offset.begin(); replica != by_offset.end() && acknowledged-- > 0;
       ++replica) {
    covered.insert(replica->second);
  }
  return covered;
}

size_t count_of(const Reply& reply) {
  return static_cast<size_t>(std::max<int64_t>(reply.number().value_or(0), 0));
}

bool is_not_allowed(const Reply& reply) {
  return reply.text.starts_with("NOPERM") ||
         reply.text.find("unknown command") != std::string::npos ||
         to_lower(reply.text).find("unsupported") != std::string::npos;
}

// For a server that denies INFO.
size_t count_by_role(Connection& connection, const Deadline& deadline) {
  const Reply role = connection.call({"ROLE"}, deadline);
  if (role.is_error() ? !is_not_allowed(role) : role.at(0).text != "master") {
    throw reply_error(connection.address(),
                      role.is_error() ? role.text : "READONLY it is a replica");
  }
  return role.at(2).items.size();
}

} // namespace

void await_replication(Router& router, Server& server, const Reply& reply,
                       const Deadline& deadline) {
  const std::optional<int> demanded = router.settings().replicas;
  if (demanded == 0) {
    return;
  }
  Topology& topology = router.topology();
  Connection& connection = server.commands;
  const net::Address& address = connection.address();
  const size_t online =
      reply["replicas"] ? count_of(reply["replicas_online"]) : count_by_role(connection, deadline);
  // A primary that is cut off comes to see no replicas, so only an arbiter can write one off.
  server.most_replicas = std::max({server.most_replicas, online, topology.known_replicas(address)});
  const size_t needed = demanded                 ? static_cast<size_t>(*demanded)
                        : topology.has_arbiter() ? server.most_replicas
                                                 : online;
  if (needed == 0) {
    return;
  }
  const Duration patience = std::clamp<Duration>(time_until(deadline.at) / 3, 1ms, 1s);
  const Reply answer =
      connection.call({"WAIT", cat(demanded ? needed : online), cat(patience.count())}, deadline);
  if (answer.is_error()) {
    if (demanded || !is_not_allowed(answer)) {
      throw reply_error(address, answer.text);
    }
    return; // WAIT is not allowed, as doctor points out
  }
  const size_t acknowledged = count_of(answer);
  if (acknowledged >= needed) {
    return;
  }
  if (!demanded && topology.has_arbiter()) {
    const Reply info = connection.call({"INFO", "replication"}, deadline);
    if (topology.confirms(address, covered_replicas(info.text, acknowledged), deadline)) {
      return;
    }
  }
  throw Error(Fault::transient,
              cat("only ", acknowledged, " of ", needed, " replicas of Redis at ", address.text(),
                  " acknowledged the lock; mend the replication, or set --replicas"));
}

} // namespace dlock::redis
