#include "cli/notices.hpp"
#include "cli/output/json.hpp"
#include "cli/output/print.hpp"
#include "cli/output/table.hpp"
#include "cli/planning.hpp"
#include "cli/store.hpp"
#include "lock/lock_set.hpp"
#include "net/url.hpp"
#include "os/host.hpp"
#include "os/process.hpp"

#include <sys/stat.h>
#include <unistd.h>

namespace dlock::cli {

namespace {

using Level = Finding::Level;
using Findings = std::vector<Finding>;

// From a line that has the cause, and then the cure.
Finding finding_of(Level level, const char* subject, std::string_view message) {
  const size_t end = std::min(message.rfind("; "), message.size());
  return {level, subject, std::string(message.substr(0, end)),
          std::string(message.substr(std::min(end + 2, message.size())))};
}

void check_secret_file(Findings& findings, const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) &&
      (status.st_mode & S_IROTH) != 0) {
    findings.push_back({Level::problem, "password", cat("every user can read ", path),
                        cat("chmod o-r ", shell_word(path))});
  }
}

void check_settings(Findings& findings, const Settings& settings, const ChosenStore& store) {
  const Settings::Layer* const layer = settings.layer_of("url");
  // Beside a password from elsewhere, a lone word is a user.
  const std::string shown = without_secrets(store.options.url);
  const bool has_secret =
      cut(store.options.password ? replace_all(shown, "//***@", "") : shown, "***")
          .after.has_value();
  if (layer != nullptr && layer->source == Settings::Source::environment) {
    const auto in_file = std::ranges::find_if(settings.layers(), [](const Settings::Layer& other) {
      return other.source == Settings::Source::file && other.values.contains("url");
    });
    if (in_file == settings.layers().end() || in_file->values.at("url") != store.options.url) {
      findings.push_back({Level::warning, "cron",
                          "the URL comes from DLOCK_URL, which cron and sudo drop; they would lock "
                          "in another store",
                          "put url = \"...\" in /etc/dlock/config.toml"});
    }
  } else if (has_secret && layer->source == Settings::Source::file) {
    check_secret_file(findings, layer->path);
  } else if (has_secret) {
    findings.push_back({Level::warning, "password",
                        "one on the command line shows in ps for an instant, and in shell history",
                        "use --password-file"});
  }
  for (const std::string& notice : notices_on_store(settings, store.options.url)) {
    findings.push_back(finding_of(Level::warning, "settings", notice));
  }
  check_secret_file(findings, store.password_file);
  check_secret_file(findings, store.options.tls.key);
}

void check_latency_and_clock(Findings& findings, const ChosenStore& store, const std::string& key) {
  constexpr int k_samples = 5;
  std::chrono::nanoseconds best = k_longest_duration;
  Duration skew{};
  for (int i = 0; i < k_samples; ++i) {
    const Instant sent = now();
    const StoreTime time = store.inspect(key).time;
    if (const auto taken = now() - sent; taken < best) {
      best = taken;
      skew = std::chrono::abs(
          std::chrono::round<Duration>(std::chrono::system_clock::now() - taken / 2 - time));
    }
  }
  findings.push_back({Level::ok, "reachable", without_secrets(store.options.url)});
  const bool slow = best > 100ms;
  findings.push_back({slow ? Level::warning : Level::ok, "latency",
                      cat(best < 1ms ? cat(best / 1us, "us")
                                     : rounded_duration(std::chrono::round<Duration>(best)),
                          " a request"),
                      slow ? "keep --lease above 30 times that" : ""});
  const bool off = skew > 1s;
  findings.push_back({off ? Level::warning : Level::ok, "clock",
                      cat("this host is ", rounded_duration(skew), " from the store",
                          off ? "; leases do not mind, but <date> and cron do" : ""),
                      off ? "run NTP on both" : ""});
}

void check_locking(Findings& findings, const ChosenStore& store, const Claim& claim) {
  LockSet locks(*store.backend, {claim}, store.options.timeout);
  locks.acquire({.until = now(), .first_contact = store.first_contact()});
  const Standing standing = store.backend->renew(claim, store.deadline()).standing;
  if (!locks.release({.outcome = Outcome::ran}, store.options.timeout) ||
      standing != Standing::held) {
    throw Error(Fault::unsuitable,
                "a trial lock vanished at once; see what deletes keys in this store");
  }
  findings.push_back({Level::ok, "locking", "a trial lock was taken, renewed and released"});
}

constexpr std::array k_level_names{"ok", "warning", "problem"};

std::string as_text(const Findings& findings) {
  constexpr std::array k_colours{Colour::green, Colour::yellow, Colour::red};
  constexpr size_t k_subject_column = 9;
  constexpr size_t k_text_column = 22;
  const size_t width = os::terminal_width(STDOUT_FILENO).value_or(SIZE_MAX);
  std::string text;
  for (const Finding& finding : findings) {
    const auto level = static_cast<size_t>(finding.level);
    const std::string name = k_level_names.at(level);
    text += cat(paint(name, k_colours.at(level)), std::string(k_subject_column - name.size(), ' '),
                finding.subject,
                std::string(k_text_column - k_subject_column - finding.subject.size(), ' '),
                wrap(printable(finding.text), k_text_column, width), "\n");
    if (!finding.cure.empty()) {
      text += cat(std::string(k_text_column, ' '),
                  wrap(printable("cure: " + finding.cure), k_text_column, width), "\n");
    }
  }
  return text;
}

std::string as_json(const Findings& findings) {
  Json list = Json::array();
  for (const Finding& finding : findings) {
    list.push_back({{"level", k_level_names.at(static_cast<size_t>(finding.level))},
                    {"subject", finding.subject},
                    {"text", finding.text},
                    {"cure", finding.cure.empty() ? Json() : Json(finding.cure)}});
  }
  return json_line(list);
}

} // namespace

Exit execute_doctor(const Settings& settings) {
  const ChosenStore store(settings);
  const std::string owner = new_owner();
  const Claim trial{.key = settings.prefix() + owner,
                    .owner = owner,
                    .lease = read_lease(settings),
                    .history = 1ms, // so that it is written, and gone at once
                    .host = printable(os::host_name()),
                    .pid = getpid(),
                    .command = "dlock doctor"};
  Findings findings;
  Exit exit;
  const auto examine = [&](const char* subject, const std::function<void()>& check) {
    try {
      check();
      return true;
    } catch (const Error& error) {
      findings.push_back(finding_of(Level::problem, subject, error.what()));
      exit = exit_for(error.fault());
      return false;
    }
  };
  if (examine("reachable", [&] { check_latency_and_clock(findings, store, trial.key); })) {
    examine("locking", [&] { check_locking(findings, store, trial); });
    examine("server", [&] {
      std::ranges::move(store.backend->diagnose(trial, store.deadline()),
                        std::back_inserter(findings));
    });
  }
  if (!os::has_proc() && getpid() != 1) {
    findings.push_back({Level::problem, "jobs",
                        "there is no /proc, so none could be stopped, and none starts",
                        "mount it"});
  }
  check_settings(findings, settings, store);
  print(settings.flag("json") ? as_json(findings) : as_text(findings));
  const bool has_problem = std::ranges::contains(findings, Level::problem, &Finding::level);
  return exit.code != 0 ? exit : Exit{has_problem ? 1 : 0};
}

} // namespace dlock::cli
