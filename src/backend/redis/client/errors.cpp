#include "backend/redis/client/errors.hpp"

#include "backend/store_options.hpp"
#include "base/text.hpp"

#include <array>

namespace dlock::redis {

namespace {

struct KnownReply {
  std::string_view sign;
  Fault fault;
  std::string_view cure;
  std::string_view meaning{}; // shown in place of a reply that would puzzle
};

constexpr std::string_view k_give_password = "give it with --password-file or DLOCK_PASSWORD";
constexpr std::string_view k_grant = "grant that right: dlock-stores(7) has the ACL line";
constexpr std::string_view k_later = "try again later";

// Signs are searched anywhere, because errors from inside a script come wrapped.
constexpr auto k_known_replies = std::to_array<KnownReply>({
    {"NOAUTH", Fault::denied, k_give_password, "a password is required"},
    {"unauthenticated", Fault::denied, k_give_password, "a password is required"},
    {"NOPERM", Fault::denied, k_grant},
    {"user executing the script", Fault::denied, k_grant},
    {"ACL failure", Fault::denied, k_grant},
    {"DENIED", Fault::denied, "set a password on it", "it is in protected mode"},
    {"CROSSSLOT", Fault::unsuitable, "use no braces, or one pair with text between",
     "the braces in the lock's name would split its keys across cluster slots"},
    {"READONLY", Fault::unavailable,
     "wait for the failover to end, or if this is a replica's own address, give the primary's"},
    {"WAIT cannot be used with", Fault::transient, k_later, "it has just become a replica"},
    {"OOM ", Fault::unavailable, "free memory on it, or raise maxmemory"},
    {"MISCONF", Fault::unavailable, "see its log"},
    {"NOREPLICAS", Fault::unavailable, "bring its replicas back"},
    {"max number of clients", Fault::not_ready, "raise maxclients"},
    {"LOADING", Fault::not_ready, k_later},
    {"TRYAGAIN", Fault::transient, k_later},
    {"ASK ", Fault::transient, k_later, "the lock's slot is being migrated"},
    {"CLUSTERDOWN", Fault::transient, k_later},
    {"MASTERDOWN", Fault::transient, k_later},
    {"UNBLOCKED", Fault::transient, k_later},
    {"BUSY ", Fault::transient, k_later},
    {"as a proxy does", Fault::unsuitable, "give the URL of the server behind it"},
    {"unknown command", Fault::unsuitable,
     "dlock-stores(7) says what dlock needs, and a Sentinel takes redis+sentinel://"},
});

const KnownReply* recognise(const std::string& reply) {
  const auto* known = std::ranges::find_if(
      k_known_replies, [&reply](const KnownReply& row) { return reply.contains(row.sign); });
  return known != k_known_replies.end() ? known : nullptr;
}

} // namespace

Error connection_error(const net::Address& address, const Error& cause, bool is_default_url) {
  return is_default_url ? unreachable("Redis", address, cause,
                                      "start it, or if the locks are kept elsewhere, name that "
                                      "store with --url or DLOCK_URL")
                        : unreachable("Redis", address, cause);
}

Error login_error(const net::Address& address, const std::string& command,
                  const std::string& reply) {
  const std::string server = "Redis at " + address.text();
  const KnownReply* const known = recognise(reply);
  if (known != nullptr && known->fault != Fault::unsuitable) {
    return reply_error(address, std::string(known->sign) +
                                    (known->meaning.empty() ? " for " + command : ""));
  }
  if (command == "SELECT") {
    return {Fault::unsuitable, server + " has no such database; a cluster has only database 0"};
  }
  if (reply.contains("without any password configured")) {
    return {Fault::denied, server + " has no password, but one was given; remove it"};
  }
  return {Fault::denied, server + " refused the user name or password; check both"};
}

Error reply_error(const net::Address& address, const std::string& reply) {
  constexpr size_t k_longest = 200;
  const KnownReply* const known = recognise(reply);
  // Redis quotes the arguments of a command that it does not know.
  const std::string_view said = known != nullptr && !known->meaning.empty()
                                    ? known->meaning
                                    : cut(reply, ", with args").before.substr(0, k_longest);
  return {known != nullptr ? known->fault : Fault::unsuitable,
          cat("Redis at ", address.text(), " refused: ", said, "; ",
              known != nullptr ? known->cure : "run dlock doctor")};
}

bool is_not_offered(const std::string& reply) {
  const KnownReply* const known = recognise(reply);
  return known == nullptr || known->fault == Fault::unsuitable ||
         (known->fault == Fault::denied && known->meaning.empty());
}

Error foreign_reply_error(const net::Address& address) {
  return connection_error(address, {Fault::unsuitable, "what answers there is not Redis"});
}

} // namespace dlock::redis
