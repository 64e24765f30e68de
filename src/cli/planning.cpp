#include "cli/planning.hpp"

#include "cli/deploying.hpp"
#include "cli/notices.hpp"
#include "cli/options/choices.hpp"
#include "cli/output/report.hpp"
#include "cli/output/wait_display.hpp"
#include "cli/scheduling.hpp"
#include "net/url.hpp"
#include "os/account.hpp"
#include "os/host.hpp"
#include "os/signals.hpp"

#include <unistd.h>

#include <cerrno>

namespace dlock::cli {

namespace {

constexpr Duration k_default_history = std::chrono::days(8);

// The program alone: its arguments, and shell text, may hold secrets.
std::string label_of(const naming::Job& job) {
  constexpr size_t k_longest = 200;
  return job.is_shell_text || job.words.empty() ? "sh"
                                                : printable(job.words[0].substr(0, k_longest));
}

Claim read_claim(const Settings& settings, const naming::Job& job) {
  const auto permits = settings.integer("permits", 1, k_most_permits);
  const LockType& type = settings.choice("type", k_lock_types, permits ? "semaphore" : "reentrant");
  if (permits.has_value() != (type.access == Access::permit)) {
    throw settings.complaint("type", permits
                                         ? cat(type.name, " has no --permits; drop one of the two")
                                         : "a semaphore needs its size; give --permits N");
  }
  return {.owner = new_owner(),
          .type = type,
          .permits = permits.value_or(0),
          .ancestors = parse_ancestry(os::environment_variable(k_ancestry_variable).value_or("")),
          .lease = read_lease(settings),
          .min_hold = settings.duration("min-hold").value_or(0ms),
          .dedupe = settings.duration("dedupe").value_or(0ms),
          .history = settings.duration("history").value_or(k_default_history),
          .host = printable(os::host_name()),
          .pid = getpid(),
          .command = label_of(job),
          .user = printable(os::user_label()),
          .note = read_note(settings, job)};
}

std::vector<Claim> read_claims(const Settings& settings, const naming::Job& job) {
  const Strings names = settings.all("name");
  if (names.empty()) {
    throw Error(Fault::usage, "the lock needs a name; give --name, or see dlock --help");
  }
  if (names.size() > k_most_names) {
    throw settings.complaint("name", cat("it is given past the limit of ", k_most_names, " times"));
  }
  Claim claim = read_claim(settings, job);
  std::vector<Claim> claims;
  for (const std::string& name : names) {
    claim.key = key_for(settings, name, job);
    if (!std::ranges::contains(claims, claim.key, &Claim::key)) {
      claims.push_back(claim);
    }
  }
  return claims;
}

int read_stop_signal(const Settings& settings) {
  const std::string word = settings.text("stop-signal").value_or("TERM");
  const auto signal = settings.has("stop-signal") ? os::parse_signal(word) : SIGTERM;
  if (!signal || os::is_job_control(*signal)) {
    throw settings.complaint(
        "stop-signal", cat(quote(word), signal ? " would not end the job" : " is not a signal",
                           "; name one such as INT, HUP or USR1"));
  }
  return *signal;
}

Rules read_rules(const Settings& settings) {
  const auto max_runtime = settings.duration("max-runtime");
  return {.grace = settings.duration("grace").value_or(Rules().grace),
          .on_lost = settings.choice("on-lost", k_on_lost, "kill").value,
          .leftovers = settings.choice("leftovers", k_leftovers, "hold").value,
          .max_runtime = max_runtime == 0ms ? std::nullopt : max_runtime,
          .renews = !settings.flag("no-renew"),
          .stop_signal = read_stop_signal(settings)};
}

Strings read_fallback(const Settings& settings, const Strategy& strategy, const naming::Job& job) {
  const auto text = settings.text("fallback");
  if (!text && strategy.still_busy == StillBusy::fall_back) {
    throw settings.complaint("strategy", cat(strategy.name, " needs --fallback 'SHELL TEXT'"));
  }
  if (text && trim(*text).empty()) {
    throw settings.complaint("fallback", "its text is empty; write ':' to do nothing");
  }
  return text ? shell_command(*text, std::span(job.words).subspan(job.words.empty() ? 0 : 1))
              : Strings();
}

template <typename Table, typename Value>
std::string word_for(const Table& table, Value value) {
  return std::string(std::ranges::find(table, value, &Word<Value>::value)->name);
}

} // namespace

Duration read_lease(const Settings& settings) {
  if (trim(settings.text("lease").value_or("-1")) == "-1") {
    return Claim().lease;
  }
  const Duration lease = settings.duration("lease").value_or(0ms);
  if (lease < k_shortest_lease || lease > k_longest_lease) {
    throw settings.complaint("lease", cat(format_duration(lease), " is outside the limits of ",
                                          format_duration(k_shortest_lease), " to ",
                                          format_duration(k_longest_lease)));
  }
  return lease;
}

Strings shell_command(const std::string& text, std::span<const std::string> arguments) {
  Strings words{"/bin/sh", "-c", "--", text, "sh"};
  // Before the lock, so that no tick is used up, and no fallback fails only when it is needed.
  if (access(words.front().c_str(), F_OK) != 0 && errno == ENOENT) {
    throw Error(Fault::usage,
                "shell text needs /bin/sh, which is missing here; give a program after -- instead");
  }
  words.append_range(arguments);
  return words;
}

Locking::Locking(const Settings& settings, const naming::Job& job)
    : busy_code(settings.integer("busy-exit-code", 0, 255).value_or(k_exit_busy)) {
  plan.claims = read_claims(settings, job);
  history = plan.claims.front().history;
  read_tick(settings, plan.claims.front());
  plan.prefix = settings.prefix();
  read_deploy_options(settings, job, plan);
  const bool is_patient =
      (plan.claims.front().dedupe > 0ms || settings.has("supersede")) && !settings.has("wait");
  strategy = &settings.choice("strategy", k_strategies,
                              is_patient ? "keep-trying" : "fail-after-retry-timeout");
  plan.wait = strategy->total_wait(settings.duration("wait").value_or(1s),
                                   settings.integer("retries", 0, 1'000'000).value_or(3));
  if (settings.has("supersede") && plan.wait == 0ms && plan.claims.size() > 1) {
    throw settings.complaint(
        "supersede",
        "the run could displace others on one name and give up on the next; let it wait");
  }
  plan.still_busy = strategy->still_busy;
  plan.stale_after = settings.duration("stale-after");
  const bool draws =
      !settings.flag("quiet") && !log::is_verbose() &&
      settings.choice("log-format", k_log_formats, "text").value == log::Format::text;
  plan.listen_to_wait = [draws](Instant arrived) -> WaitListener {
    return std::bind_front(&WaitDisplay::show, std::make_shared<WaitDisplay>(draws, arrived));
  };
  plan.fallback = read_fallback(settings, *strategy, job);
  plan.rules = read_rules(settings);
  plan.claims.front().takes_offers = plan.rules.renews && plan.claims.size() == 1;

  ChosenStore store(settings);
  url = without_secrets(store.options.url);
  plan.timeout = store.options.timeout;
  // A wait that was asked for covers a store that starts late, too.
  const auto asked_wait = settings.duration("wait");
  plan.first_contact = store.first_contact(asked_wait ? plan.wait.value_or(*asked_wait) : 0ms);
  plan.has_asked_to_wait = asked_wait.has_value();
  plan.backend = std::move(store.backend);
  if (const auto report = settings.flag("dry-run") ? std::nullopt : settings.text("report")) {
    plan.report = open_report(*report, plan.claims, busy_code);
  }
  plan.argv = settings.argv();
  if (shows_notices(settings)) {
    std::ranges::for_each(notices_on_locking(settings, *this), log::warning);
  }
}

std::string Locking::describe(const Settings& settings) const {
  std::string text;
  const auto line = [&text](std::string_view name, const std::string& value) {
    constexpr size_t k_column = 13;
    text += cat(name, ":", std::string(k_column - name.size() - 1, ' '), printable(value), "\n");
  };
  const auto optional_line = [&line](std::string_view name, std::optional<Duration> value) {
    if (value.value_or(0ms) > 0ms) {
      line(name, format_duration(*value));
    }
  };
  for (const Claim& claim : plan.claims) {
    line("key", claim.key);
  }
  const Claim& claim = plan.claims.front();
  if (plan.need == Need::any) {
    line("takes", "any one of these");
  }
  line("store", url);
  if (const auto& tick = claim.tick) {
    line("schedule", tick->schedule.expression);
    line("tz", tick->schedule.zone_label());
    line("tick", tick->text);
    line("next tick", tick->next_text);
    line("attempts", cat(tick->attempts));
  }
  line("type", cat(claim.type.name, claim.permits > 0 ? cat(", ", claim.permits, " permits") : ""));
  line("strategy", std::string(strategy->name));
  line("wait", plan.wait ? format_duration(*plan.wait) : "without limit");
  line("lease", format_duration(claim.lease) + (plan.rules.renews ? ", renewed" : ", fixed"));
  line("grace", format_duration(plan.rules.grace));
  line("stop-signal", os::signal_name(plan.rules.stop_signal));
  line("on-lost", word_for(k_on_lost, plan.rules.on_lost));
  line("leftovers", word_for(k_leftovers, plan.rules.leftovers));
  line("history", format_duration(history));
  optional_line("min-hold", claim.min_hold);
  optional_line("dedupe", claim.dedupe);
  if (!claim.dedupe_key.empty()) {
    line("dedupe-key", claim.dedupe_key);
  }
  if (claim.supersede != Supersede::no) {
    line("supersede", word_for(k_supersessions, claim.supersede));
  }
  if (!claim.note.empty()) {
    line("note", claim.note);
  }
  optional_line("stale-after", plan.stale_after);
  optional_line("max-runtime", plan.rules.max_runtime);
  for (const Strings& notices :
       {notices_on_store(settings, url), notices_on_locking(settings, *this)}) {
    for (const std::string& notice : notices) {
      line("warning", notice);
    }
  }
  return text;
}

} // namespace dlock::cli
