#include "cli/notices.hpp"

#include "backend/registry.hpp"
#include "cli/planning.hpp"
#include "os/host.hpp"

#include <unistd.h>

namespace dlock::cli {

namespace {

bool is_set(const std::string& variable) {
  return !os::environment_variable(variable).value_or("").empty();
}

std::string variable_like(std::string_view option) {
  std::string name = "DLOCK_" + replace_all(option, "-", "_");
  std::ranges::transform(name, name.begin(),
                         [](unsigned char c) { return static_cast<char>(std::toupper(c)); });
  return name;
}

} // namespace

Strings notices_on_store(const Settings& settings, const std::string& url) {
  Strings notices;
  for (const char* const variable : {"REDIS_URL", "REDIS_TLS_URL", "REDIS_HOST", "VALKEY_URL"}) {
    if (!settings.has("url") && is_set(variable)) {
      notices.push_back(cat(variable, " is not used, so the store is ", url,
                            "; to choose another, set DLOCK_URL on every host"));
    }
  }
  const auto heeds = [](const Store& store, const Option& option) {
    return std::ranges::contains(store.options, option.name);
  };
  const Store& store = *store_of(url);
  for (const Option& option : all_options()) {
    if (option.in_configuration && option.variable.empty() && is_set(variable_like(option.name))) {
      notices.push_back(cat(variable_like(option.name), " is not used; give --", option.name,
                            ", or set it in the configuration"));
    }
    if (settings.layers().front().values.contains(option.name) && !heeds(store, option) &&
        std::ranges::any_of(stores(), [&](const Store& other) { return heeds(other, option); })) {
      notices.push_back(cat("--", option.name, " has no effect on the store ", store.name));
    }
  }
  return notices;
}

Strings notices_on_locking(const Settings& settings, const Locking& locking) {
  const Plan& plan = locking.plan;
  const Claim& claim = plan.claims.front();
  const Strategy& strategy = *locking.strategy;
  const std::string under = cat("under --strategy ", strategy.name);
  Strings notices;
  const auto idle = [&](OptionName name, bool is_idle, std::string_view why) {
    if (is_idle && settings.is_typed(name)) {
      notices.push_back(cat("--", name, " has no effect ", why));
    }
  };
  const bool gives_up =
      strategy.waiting != Waiting::without_limit || plan.stale_after || claim.tick;
  const bool fails = plan.still_busy == StillBusy::skip
                         ? plan.stale_after.has_value()
                         : (gives_up && plan.fallback.empty()) || claim.supersede != Supersede::no;
  idle("retries", strategy.waiting != Waiting::all_rounds,
       under + "; it is for retry-then-fallback");
  idle("wait", strategy.waiting == Waiting::no, under + ", which does not wait");
  idle("wait", strategy.waiting == Waiting::without_limit,
       cat("on the wait for the lock ", under, "; for a limit, drop the strategy"));
  idle("fallback", !gives_up, under + ", which never gives up");
  idle("busy-exit-code", !fails, plan.fallback.empty() ? under : "beside --fallback");
  idle("supersede", strategy.waiting == Waiting::no,
       cat("on a busy lock ", under, ", since only a run that waits displaces others"));
  idle("any", plan.claims.size() == 1, "with one name; repeat --name");
  idle("grace", settings.subcommand().use == use::acquire && !plan.rules.renews,
       "without a process to stop");
  idle("max-runtime", !plan.rules.renews && plan.rules.max_runtime >= claim.lease,
       "beyond a fixed --lease, which ends the job first");
  if (claim.supersede != Supersede::no && claim.dedupe > 0ms && claim.dedupe_key.empty()) {
    notices.emplace_back(
        "--dedupe skips the newest run after an older one's success; give --dedupe-key");
  }
  for (const Claim& each : plan.claims) {
    if (!plan.prefix.empty() && each.key.starts_with(plan.prefix + plan.prefix)) {
      notices.push_back(cat("--name has the prefix already, so the key is ", quote(each.key),
                            "; for ", quote(each.key.substr(plan.prefix.size())),
                            ", leave it out"));
    }
  }
  return notices;
}

bool shows_notices(const Settings& settings) {
  return !settings.flag("dry-run") && settings.subcommand().use != use::doctor &&
         isatty(STDERR_FILENO) != 0;
}

} // namespace dlock::cli
