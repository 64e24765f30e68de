#include "backend/redis/vetting.hpp"

#include "backend/redis/client/errors.hpp"
#include "backend/redis/replication.hpp"

namespace dlock::redis {

namespace {

void vet_write(Router& router, Server& server, const Info& info, const Deadline& deadline) {
  const net::Address& address = server.commands.address();
  if (const std::string reason = info.why_unordered(); !reason.empty()) {
    throw connection_error(address, {Fault::unsuitable, reason});
  }
  // One that is not read-only.
  if (info["role"] == "slave") {
    throw reply_error(address, "READONLY it is a replica");
  }
  await_replication(router, server, info, deadline);
}

void vet_marks(Router& router, Server& server, const Info& info, std::string_view so_far) {
  if (const std::string reason = why_marks_may_be_lost(info);
      !reason.empty() && !router.settings().allows_eviction) {
    throw connection_error(server.commands.address(), {Fault::unsuitable, cat(so_far, reason)});
  }
}

} // namespace

Info learn_about(Router& router, Server& server, const Reply& reply, const Deadline& deadline) {
  const std::string& text = reply["info"].text;
  return Info(text.empty() ? router.ask_if_offered(server, {"INFO"}, deadline).text : text);
}

std::string why_marks_may_be_lost(const Info& info) {
  if (info.spares_lasting_keys() || !info.may_have_evicted()) {
    return "";
  }
  const std::string_view policy = info["maxmemory_policy"];
  return cat(policy.empty() ? "it will not say whether it evicts keys"
                            : cat("it is full or has evicted keys under maxmemory-policy ", policy),
             ", so a tick, a freeze, a dedupe mark or a minimum hold may be forgotten; ",
             policy.empty() ? "grant +info" : "choose noeviction or a volatile-* policy",
             ", or accept that with --allow-eviction");
}

Duration vet_grant(Router& router, Server& server, const Claim& claim, const Reply& reply,
                   const Deadline& deadline) {
  const Info info = learn_about(router, server, reply, deadline);
  vet_write(router, server, info, deadline);
  if (claim.relies_on_marks()) {
    vet_marks(router, server, info, "");
  }
  if (const auto is_young = info.is_young()) {
    return *is_young ? k_settle : 0ms;
  }
  return std::max(time_until(server.connected_at + k_settle), 0ms);
}

void vet_freeze(Router& router, Server& server, const Reply& reply, const Deadline& deadline) {
  const Info info = learn_about(router, server, reply, deadline);
  vet_write(router, server, info, deadline);
  vet_marks(router, server, info, "the freeze is stored, but ");
}

void vet_renewal(Router& router, Server& server, const Reply& reply, const Deadline& deadline) {
  vet_write(router, server, learn_about(router, server, reply, deadline), deadline);
}

} // namespace dlock::redis
