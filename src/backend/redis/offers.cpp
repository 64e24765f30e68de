#include "backend/redis/offers.hpp"

namespace dlock::redis {

bool could_take_offer(Router& router, const Claim& claim) {
  // A longer lease is asked for to ride out more than an offer does.
  return claim.takes_offers && claim.lease <= Claim().lease &&
         claim.type.access == Access::exclusive && claim.ancestors.empty() &&
         !claim.relies_on_marks() && claim.supersede == Supersede::no &&
         router.settings().replicas.value_or(0) == 0 && !router.topology().has_arbiter();
}

bool may_trust_offers(const Server& server, const Info& info) {
  return server.in_cluster == false && info.why_unordered().empty() &&
         info.number("connected_slaves") == 0 && info.is_young() == false;
}

std::optional<Grant> read_offer(std::string_view message, int64_t serial, Instant sent) {
  constexpr Duration k_longest_lag = 100ms;
  std::vector<int64_t> numbers;
  for (const std::string_view word : split(message, ' ')) {
    numbers.push_back(to_integer(word).value_or(0));
  }
  if (numbers.size() != 4 || numbers[0] != serial ||
      time_since(sent) - k_longest_lag > Duration(numbers[2])) {
    return std::nullopt;
  }
  // The store counts in whole milliseconds, and its clock may run a hundredth fast.
  const Duration age = std::max(Duration(numbers[2]) * 99 / 100 - 1ms, 0ms);
  return Grant{.token = numbers[1],
               .valid_for = Duration(numbers[3]),
               .offered_at = std::min(sent + age, now())};
}

} // namespace dlock::redis
