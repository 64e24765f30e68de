#include "backend/redis/diagnosis.hpp"

#include "backend/redis/keys.hpp"

namespace dlock::redis {

namespace {

using Level = Finding::Level;

class Info {
public:
  explicit Info(const Reply& reply) : m_text(reply.is_error() ? "" : "\n" + reply.text) {}

  explicit operator bool() const { return !m_text.empty(); }
  std::string operator[](std::string_view name) const {
    return std::string(cut(cut(m_text, cat("\n", name, ":")).after.value_or(""), "\r").before);
  }

private:
  std::string m_text;
};

Finding check_version(const Info& info, const net::Address& address) {
  const std::string version = info["redis_version"];
  const auto parts = split(version, '.');
  const std::pair release(to_integer(parts[0]), parts.size() > 1 ? to_integer(parts[1]) : 0);
  const std::string valkey = info["valkey_version"];
  const std::string text =
      cat(valkey.empty() ? "Redis " + version : "Valkey " + valkey, " at ", address.text());
  if (release.first < 6 || (release.first == 6 && release.second < 2)) {
    return {Level::problem, "server", text, "upgrade to Redis 6.2 or later"};
  }
  return {Level::ok, "server", text};
}

Finding check_eviction(const Info& info) {
  const std::string policy = info["maxmemory_policy"];
  if (policy == "noeviction") {
    return {Level::ok, "eviction", "maxmemory-policy is noeviction"};
  }
  const bool has_limit = info["maxmemory"] != "0";
  return {has_limit ? Level::problem : Level::warning, "eviction",
          cat("maxmemory-policy ", policy, " can evict a held lock",
              has_limit ? "" : ", once maxmemory is set"),
          "set maxmemory-policy noeviction"};
}

Finding check_persistence(const Info& info) {
  if (info["aof_enabled"] == "1") {
    return {Level::ok, "persistence", "the append-only file is on"};
  }
  return {Level::warning, "persistence", "a restart loses held locks, and so stops their jobs",
          "set appendonly yes and appendfsync always"};
}

Finding check_replicas(Router& router, const Info& info, const net::Address& address) {
  const auto connected = static_cast<size_t>(to_integer(info["connected_slaves"]).value_or(0));
  const size_t known = router.topology().known_replicas(address);
  if (connected > 0 && router.settings().replicas == 0) {
    return {Level::warning, "replicas", "a failover can hand a held lock to someone else",
            "use --replicas auto"};
  }
  if (connected < known) {
    return {Level::warning, "replicas", cat(connected, " of ", known, " are connected"),
            "bring the others back"};
  }
  return {Level::ok, "replicas", connected == 0 ? "none" : cat(connected, " connected")};
}

void check_rights(std::vector<Finding>& findings, Connection& connection, const std::string& prefix,
                  const Deadline& deadline) {
  const std::string channel = Keys(prefix + "dlock-doctor").private_channel("probe");
  const std::vector<std::pair<Command, std::string_view>> probes{
      {{"INFO", "server"}, "a restart of the server goes unnoticed"},
      {{"WAIT", "0", "1"}, "replicas are not waited for"},
      {{"CLIENT", "TRACKING", "off"}, "a lost lock is noticed up to a second late"},
      {{"SCAN", "0", "COUNT", "1"}, "list and stats fail"},
      {{"PUBLISH", channel, "0"}, "waiters are woken up to a second late"},
      {{"SUBSCRIBE", channel}, "waiters poll"}};
  const size_t before = findings.size();
  for (const auto& [command, consequence] : probes) {
    if (connection.call(command, deadline).is_error()) {
      findings.push_back({Level::warning, "rights", cat(command[0], " is denied, so ", consequence),
                          "grant it: dlock-stores(7) has the ACL line"});
    }
  }
  if (findings.size() == before) {
    findings.push_back(
        {Level::ok, "rights", "channels, tracking, INFO, WAIT and SCAN are allowed"});
  }
}

} // namespace

std::vector<Finding> diagnose_servers(Router& router, const std::string& prefix,
                                      const Deadline& deadline) {
  std::vector<Finding> findings;
  for (const net::Address& address : router.topology().primaries(deadline)) {
    Connection connection = router.dial(address, deadline);
    if (const Info info{connection.call({"INFO"}, deadline)}) {
      findings.insert(findings.end(),
                      {check_version(info, address), check_eviction(info), check_persistence(info),
                       check_replicas(router, info, address)});
    }
    check_rights(findings, connection, prefix, deadline);
  }
  return findings;
}

} // namespace dlock::redis
