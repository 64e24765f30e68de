#include "backend/redis/offers.hpp"

namespace dlock::redis {

bool could_take_offer(Router& router, const Claim& claim) {
  return claim.takes_offers && claim.type.access == Access::exclusive && claim.ancestors.empty() &&
         !claim.relies_on_marks() && claim.supersede == Supersede::no &&
         router.settings().replicas.value_or(0) == 0 && !router.topology().has_arbiter();
}

bool may_trust_offers(const Server& server, const Info& info) {
  return server.in_cluster == false && info.why_unordered().empty() &&
         info.number("connected_slaves") == 0 && info.is_young() == false;
}

std::optional<Grant> read_offer(std::string_view message, int64_t serial, Instant sent) {
  const auto words = split(message, ' ');
  if (words.size() != 3 || to_integer(words[0]) != serial) {
    return std::nullopt;
  }
  const auto token = to_integer(words[1]);
  const auto span = to_integer(words[2]);
  return token && span ? std::optional(Grant{
                             .token = *token, .valid_for = Duration(*span), .offered_for = sent})
                       : std::nullopt;
}

} // namespace dlock::redis
