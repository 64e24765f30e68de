#include "supervise/plan.hpp"

#include "os/host.hpp"

namespace dlock {

std::vector<Claim> taken_claims(std::vector<Claim> claims, const RunResult& result) {
  std::erase_if(claims, [&result](const Claim& claim) {
    return !result.member.empty() && claim.key != result.member;
  });
  return claims;
}

Strings job_variables(const Plan& plan, const RunResult& acquired) {
  const std::vector<Claim> claims = taken_claims(plan.claims, acquired);
  const std::vector<Grant>& grants = acquired.grants;
  Strings variables{cat(k_ancestry_variable, "=", ancestry_for_job(claims.front()))};
  if (const auto& tick = claims.front().tick) {
    variables.push_back("DLOCK_TICK=" + tick->text);
  }
  for (size_t i = 0; i < claims.size(); ++i) {
    const std::string suffix = i == 0 ? "=" : cat("_", i + 1, "=");
    variables.push_back(cat("DLOCK_KEY", suffix, claims[i].key));
    variables.push_back(cat("DLOCK_NAME", suffix, claims[i].key.substr(plan.prefix.size())));
    variables.push_back(cat("DLOCK_TOKEN", suffix, grants.at(i).token));
    if (const auto slot = grants[i].slot) {
      variables.push_back(cat("DLOCK_SLOT", suffix, *slot));
    }
  }
  // Those of a run around this one would be taken for further names of ours.
  for (size_t n = claims.size() + 1; os::environment_variable(cat("DLOCK_KEY_", n)); ++n) {
    for (const char* const name : {"DLOCK_KEY_", "DLOCK_NAME_", "DLOCK_TOKEN_", "DLOCK_SLOT_"}) {
      variables.push_back(cat(name, n));
    }
  }
  return variables;
}

} // namespace dlock
