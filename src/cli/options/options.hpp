#pragma once

#include "base/choice.hpp"
#include "cli/options/choices.hpp"
#include "lock/lock_type.hpp"
#include "lock/strategy.hpp"

#include <algorithm>
#include <span>

namespace dlock::cli {

// A set of subcommands.
using Uses = unsigned;
namespace use {
constexpr Uses run = 1U << 0U;
constexpr Uses status = 1U << 1U;
constexpr Uses list = 1U << 2U;
constexpr Uses history = 1U << 3U;
constexpr Uses stats = 1U << 4U;
constexpr Uses acquire = 1U << 5U;
constexpr Uses release = 1U << 6U;
constexpr Uses doctor = 1U << 7U;
constexpr Uses function = 1U << 8U;
constexpr Uses offline = 1U << 9U;
constexpr Uses check = 1U << 10U;
constexpr Uses freeze = 1U << 11U;
constexpr Uses thaw = 1U << 12U;
} // namespace use

// The one definition from which parsing, --help, the configuration file and completions follow.
// An option that means another thing to another subcommand has a second row.
struct Option {
  std::string_view name;
  char letter;
  std::string_view value; // its name in --help; empty for a flag
  std::string_view group;
  Uses uses;
  std::string_view help;
  bool in_configuration = false;
  std::string_view variable{};
  Strings (*choices)() = nullptr;

  bool takes_path() const { return value == "FILE"; }
};

namespace table {

constexpr Uses k_jobs = use::run | use::function;
constexpr Uses k_locking = k_jobs | use::acquire;
constexpr Uses k_printing = use::status | use::list | use::history | use::stats | use::check |
                            use::doctor | use::acquire | use::release | use::freeze | use::thaw;
constexpr Uses k_online = k_locking | k_printing;

constexpr std::string_view k_own = "Options";
constexpr std::string_view k_lock = "Taking the lock";
constexpr std::string_view k_schedule = "Once for each tick";
constexpr std::string_view k_deploy = "Deploys and pools";
constexpr std::string_view k_job = "Running the job";
constexpr std::string_view k_store = "Choosing the store";
constexpr std::string_view k_output = "Output";

constexpr bool k_configurable = true;

template <const auto& table>
Strings words_of() {
  return names_in(table);
}

// clang-format off
inline constexpr auto k_options = std::to_array<Option>({
  {"pid", 0, "PID", k_own, use::acquire, "Hold the lock for this process (default: the calling shell)"},
  {"force", 0, "", k_own, use::release, "Revoke whoever holds NAME, and clear its minimum hold, dedupe mark and last tick"},
  {"now", 0, "", k_own, use::release, "With --force: kill the job at once, without its grace"},
  {"forget", 0, "", k_own, use::release, "With --force: forget the schedule too, for a job that has been retired"},
  {"owner", 0, "ID", k_own, use::release, "With --force: revoke only this holder, given as HOST:PID or by its owner"},
  {"note", 0, "TEXT", k_own, use::release, "With --force: the reason, for the job's dlock and the history"},
  {"wait", 'w', "DURATION", k_own, use::release, "With --force: how long to wait for the job to stop (default 1m)"},
  {"status", 0, "N", k_own, use::release, "The exit status of the locked block, for the history (default 0)"},
  {"note", 0, "TEXT", k_own, use::freeze, "The reason, for those who are kept out"},
  {"for", 0, "DURATION", k_own, use::freeze, "End the freeze after this long (default: not before thaw)"},
  {"wait", 'w', "DURATION", k_own, use::freeze, "Wait this long for the holders to finish, and exit 75 if they have not"},
  {"lease", 'l', "DURATION", k_own, use::doctor, "The lease to check the store for (default 30s)"},
  {"watch", 0, "", k_own, use::list, "Keep the table current"},
  {"late", 0, "DURATION", k_own, use::check | use::stats, "How old a tick may be without a success or a live run (default 5m)"},
  {"since", 0, "DURATION", k_own, use::history, "Only the runs that ended within this time"},
  {"since", 0, "DURATION", k_own, use::check | use::stats, "Also report the ticks that became --late old within this time"},

  {"name", 'n', "TEMPLATE", k_lock, k_locking, "The lock's name, such as \"job:<1>\". Repeat it to take several locks, all or none"},
  {"type", 't', "TYPE", k_lock, k_locking, "The kind of lock (default reentrant)", false, "", words_of<k_lock_types>},
  {"permits", 0, "N", k_lock, k_locking, "Take one permit of a semaphore of this size"},
  {"strategy", 0, "NAME", k_lock, k_locking, "What to do when the lock is busy", false, "", words_of<k_strategies>},
  {"wait", 'w', "DURATION", k_lock, k_locking, "How long to wait for it (default 1s)"},
  {"lease", 'l', "DURATION", k_lock, k_locking, "How long the lock outlives a holder that vanished (default 30s)", k_configurable},
  {"no-renew", 0, "", k_lock, k_locking, "A fixed lease; the job is stopped before it ends"},
  {"retries", 0, "N", k_lock, k_jobs, "Rounds of --wait for retry-then-fallback (default 3)"},
  {"fallback", 0, "TEXT", k_lock, k_jobs, "Shell text to run, unlocked, if the lock stays busy"},
  {"busy-exit-code", 'E', "N", k_lock, k_locking, "Exit status of the failing strategies (default 75)"},
  {"stale-after", 0, "DURATION", k_lock, k_locking, "Fail instead of skipping or waiting once the holder, or a freeze, is this old"},

  {"note", 0, "TEMPLATE", k_deploy, k_locking, "Why the lock is held, such as a ticket; shown wherever the holder is named"},
  {"dedupe", 0, "DURATION", k_deploy, k_jobs, "After a success, skip other runs with --dedupe for this long"},
  {"dedupe-key", 0, "TEMPLATE", k_deploy, k_jobs, "Skip only if the latest run succeeded with this value, such as a commit"},
  {"supersede", 0, "WHOM", k_deploy, k_locking, "Displace older runs that gave this option too", false, "", words_of<k_supersessions>},
  {"any", 0, "", k_deploy, k_locking, "Take whichever --name is free first; the job gets it as $DLOCK_NAME"},

  {"schedule", 0, "CRON", k_schedule, k_jobs, "Run once for each tick of this crontab schedule, such as '0 3 * * *', on all hosts together"},
  {"tz", 0, "ZONE", k_schedule, k_jobs, "The schedule's time zone (default: the host's)"},
  {"attempts", 0, "N", k_schedule, k_jobs, "How many runs may start for one tick, until one succeeds (default 1)"},

  {"command", 'c', "TEXT", k_job, use::run, "Run shell text; the ARGs are its $1, $2, ..."},
  {"min-hold", 0, "DURATION", k_job, k_locking, "Keep the lock taken for this long after it was acquired"},
  {"max-runtime", 0, "DURATION", k_job, k_locking, "Stop the job after this long (exit 124)"},
  {"grace", 0, "DURATION", k_job, k_locking, "Time between TERM and KILL (default 5s)", k_configurable},
  {"stop-signal", 0, "SIGNAL", k_job, k_locking, "Sent instead of TERM whenever dlock stops the job"},
  {"on-lost", 0, "ACTION", k_job, k_locking, "What the job gets once its lock is gone (default kill)", false, "", words_of<k_on_lost>},
  {"leftovers", 0, "ACTION", k_job, k_locking, "What happens to its background processes (default hold)", false, "", words_of<k_leftovers>},
  {"history", 0, "DURATION", k_job, k_locking, "How long the store remembers runs (default 8d; 0: not at all)", k_configurable},
  {"dry-run", 0, "", k_job, k_jobs, "Print the key, the store and the settings, and run nothing"},

  {"url", 'u', "URL", k_store, k_online, "The store (default redis://127.0.0.1:6379)", k_configurable, "DLOCK_URL"},
  {"prefix", 0, "TEXT", k_store, k_online, "The key is prefix + name (default lock:)", k_configurable},
  {"password-file", 0, "FILE", k_store, k_online, "Read the password from a file", k_configurable, "DLOCK_PASSWORD_FILE"},
  {"sentinel-user", 0, "NAME", k_store, k_online, "The Sentinels' own ACL user", k_configurable},
  {"sentinel-password-file", 0, "FILE", k_store, k_online, "The Sentinels' own password", k_configurable, "DLOCK_SENTINEL_PASSWORD_FILE"},
  {"tls-ca", 0, "FILE", k_store, k_online, "Trust these authorities, or this server's own certificate, instead of the system's", k_configurable},
  {"tls-cert", 0, "FILE", k_store, k_online, "The client certificate", k_configurable},
  {"tls-key", 0, "FILE", k_store, k_online, "Its key, if that is in a file of its own", k_configurable},
  {"tls-server-name", 0, "NAME", k_store, k_online, "The name that the server's certificate must have", k_configurable},
  {"tls-verify", 0, "WHAT", k_store, k_online, "How much of the server's certificate to verify (default full)", k_configurable, "", words_of<k_tls_verifications>},
  {"connect-timeout", 0, "DURATION", k_store, k_online, "How long the store may fail to answer (default 3s)", k_configurable},
  {"replicas", 0, "auto|N", k_store, k_online, "How many replicas must acknowledge a lock (default auto)", k_configurable},
  {"allow-eviction", 0, "", k_store, k_online, "Accept a Redis that may have evicted a tick, a dedupe mark or a minimum hold", k_configurable},
  {"config", 0, "FILE", k_store, k_online, "Read this configuration instead of the usual ones", false, "DLOCK_CONFIG"},

  {"json", 0, "", k_output, k_printing, "Print JSON"},
  {"shell", 0, "", k_output, use::acquire, "Print shell assignments, for eval"},
  {"format", 0, "FORMAT", k_output, use::stats, "How to print the counters (default table)", false, "", words_of<k_stats_formats>},
  {"report", 0, "FILE", k_output, k_locking, "Append one JSON line for each run"},
  {"verbose", 'v', "", k_output, k_online, "Log each step to stderr", k_configurable},
  {"quiet", 'q', "", k_output, k_online, "Log only errors", k_configurable},
  {"log-format", 0, "FORMAT", k_output, k_online, "How to write the log (default text)", k_configurable, "", words_of<k_log_formats>},
  {"version", 'V', "", k_output, use::run, "Print the version and the stores built in"},
  {"help", 'h', "", k_output, k_online | use::offline, "Print this help"},
});
// clang-format on

} // namespace table

constexpr std::span<const Option> all_options() {
  return table::k_options;
}

// The name of a row of the table. Any other text does not compile.
class OptionName : public std::string_view {
public:
  consteval OptionName(const char* name) : std::string_view(name) {
    if (!std::ranges::contains(all_options(), std::string_view(name), &Option::name)) {
      throw Error(Fault::internal, "no option has this name");
    }
  }

  const Option& option() const {
    return *std::ranges::find(all_options(), std::string_view(*this), &Option::name);
  }
};

} // namespace dlock::cli
