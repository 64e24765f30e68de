#include "backend/etcd/diagnosis.hpp"

#include <set>

namespace dlock::etcd {

namespace {

using Level = Finding::Level;

Finding check_lease(Gateway& gateway, const Claim& trial, const Deadline& deadline) {
  const Lease lease = gateway.grant(trial.lease, deadline);
  gateway.call("lease/revoke", {{"ID", cat(lease.id)}}, deadline);
  return {
      Level::ok, "lease",
      cat("asked for ", format_duration(trial.lease), ", got ", format_duration(lease.granted))};
}

Finding check_compaction(Gateway& gateway, const Range& range, const Deadline& deadline) {
  constexpr int64_t k_long_history = 100000;
  Json request = range.as_json();
  request["revision"] = 1;
  try {
    const int64_t revisions = revision_of(gateway.call("kv/range", request, deadline));
    return {revisions > k_long_history ? Level::warning : Level::ok, "compaction",
            cat("none yet, in ", revisions, " revisions; without any, etcd fills up"),
            revisions > k_long_history ? "start it with --auto-compaction-retention=1h" : ""};
  } catch (const Error& error) {
    if (!cut(error.what(), "has been compacted").after) {
      throw;
    }
    return {Level::ok, "compaction", "old revisions have been dropped"};
  }
}

Finding check_endpoints(Gateway& gateway, const Range& range, const Deadline& deadline) {
  web::Client& client = gateway.client();
  const size_t count = client.site().addresses.size();
  std::set<std::string> clusters;
  std::set<net::Address> sound;
  for (size_t left = count; left > 0; --left) {
    try {
      const Json reply = gateway.call("kv/range", range.as_json(), deadline.share(left));
      clusters.insert(web::text_in(web::member(reply, "header"), "cluster_id"));
      sound.insert(client.address());
      client.move_on();
    } catch (const Error& error) {
      if (!error.is_outage()) {
        throw;
      }
    }
  }
  if (clusters.size() > 1) {
    return {Level::problem, "endpoints", "they are of several clusters, which share no lock",
            "name the members of one"};
  }
  return {sound.size() < count ? Level::warning : Level::ok, "endpoints",
          cat(sound.size(), " of ", count, " serve"),
          sound.size() < count ? "bring the others back, or take them out of the URL" : ""};
}

} // namespace

std::vector<Finding> diagnose(Gateway& gateway, const Layout& layout, const Claim& trial,
                              const Deadline& deadline) {
  const Range record{layout.records() + trial.key};
  const Json version = gateway.client().call({"GET", "/version"}, deadline).json;
  gateway.watch({layout.tickets(trial.key)}, false, deadline.share(2));
  std::vector<Finding> findings{
      {Level::ok, "server", "etcd " + web::text_in(version, "etcdserver")},
      {Level::ok, "wake-up", "a trial watch was started"},
      check_lease(gateway, trial, deadline),
      check_compaction(gateway, record, deadline)};
  gateway.call("kv/deleterange", record.as_json(), deadline);
  findings.push_back(check_endpoints(gateway, record, deadline));
  if (gateway.has_idle_login()) {
    findings.push_back({Level::warning, "login", "etcd asks for none, so anyone can take any lock",
                        "run etcdctl auth enable"});
  }
  if (gateway.client().site().is_unverified()) {
    findings.push_back(unverified_tls());
  }
  return findings;
}

} // namespace dlock::etcd
