#include "backend/redis/script.hpp"

#include "backend/redis/keys.hpp"
#include "lock/shared_rules.hpp"
#include "lock_scripts.hpp"

#include <algorithm>
#include <array>

namespace dlock::redis {

namespace {

Duration span(const Reply& reply) {
  return Duration(reply.number().value_or(0));
}

std::optional<StoreTime> instant(const Reply& reply) {
  return reply ? std::optional(StoreTime(span(reply))) : std::nullopt;
}

Revocation read_revocation(const Reply& record) {
  return {record["revoked_by"].text, record["revoked_for"].text,
          static_cast<bool>(record["revoked_now"])};
}

PastRun read_run(const Reply& run) {
  return {.started = StoreTime(span(run["started"])),
          .host = run["host"].text,
          .command = run["command"].text,
          .waited = span(run["waited"]),
          .held = span(run["held"]),
          .outcome = run["outcome"].text,
          .exit_status = run["status"].number(),
          .token = run["token"].number().value_or(0),
          .tick = instant(run["tick"]),
          .user = run["user"].text,
          .note = run["why"].text,
          .revocation = read_revocation(run)};
}

TickMark read_tick_mark(const Reply& mark) {
  const auto time = [&mark](std::string_view name) { return StoreTime(span(mark[name])); };
  std::vector<std::pair<StoreTime, StoreTime>> gaps;
  for (const Reply& gap : mark["gaps"].items) {
    gaps.emplace_back(span(gap.at(0)), span(gap.at(1)));
  }
  return {.schedule = read_schedule(mark),
          .time = time("time"),
          .closed = time("closed"),
          .expected = time("expected"),
          .gaps = gaps,
          .kept_until = time("kept_until"),
          .starts = mark["starts"].integer,
          .owner = mark["owner"].text,
          .host = mark["host"].text,
          .outcome = mark["outcome"].text};
}

} // namespace

Request::Request(std::string_view operation, const std::string& key, const std::string& owner)
    : m_operation(operation), m_key(key) {
  constexpr size_t k_most_words = 64;
  Strings names = Keys(key).all(owner);
  m_words.reserve(k_most_words);
  m_words.push_back(cat(names.size()));
  std::ranges::move(names, std::back_inserter(m_words));
  with("op", m_operation).with("owner", owner);
}

Request::Request(std::string_view operation, const Claim& claim)
    : Request(operation, claim.key, claim.owner) {
  constexpr std::array k_access_names{"", "shared", "permit"};
  with("type", std::string(claim.type.name))
      .with("access", k_access_names.at(static_cast<size_t>(claim.type.access)))
      .flag("fair", claim.type.in_arrival_order)
      .flag("fenced", claim.type.keeps_counter)
      .flag("unguarded", !claim.has_process)
      .flag("several", claim.is_one_of_several)
      .with("permits", claim.permits)
      .with("ancestors", join(claim.ancestors, ","))
      .with("lease", operation == "release" ? 0ms : claim.lease)
      .with("min_hold", claim.min_hold)
      .with("dedupe", claim.dedupe)
      .with("history", claim.history)
      .with("host", claim.host)
      .with("pid", claim.pid)
      .with("command", claim.command)
      .with("user", claim.user)
      .with("why", claim.note)
      .with("leftovers", leftovers_note(claim.leftovers))
      .with("dedupe_key", claim.dedupe_key)
      .with("started", claim.started.time_since_epoch())
      .flag("supersede", claim.supersede != Supersede::no);
  if (claim.supersede == Supersede::running) {
    flag("displace", true).with(displacement_by(claim));
  }
  if (const auto& tick = claim.tick) {
    with("tick", tick->time.time_since_epoch())
        .with("next_tick", tick->next.time_since_epoch())
        .with("kept_for", tick->kept_for)
        .with("attempts", tick->attempts)
        .with("expression", tick->schedule.expression)
        .with("zone", tick->schedule.zone)
        .with("zone_rule", tick->schedule.zone_rule)
        .flag("zone_is_chosen", !tick->is_same_in);
  }
}

Request& Request::with(std::string_view name, std::string value) {
  if (!value.empty()) {
    m_words.emplace_back(name);
    m_words.push_back(std::move(value));
  }
  return *this;
}

Request& Request::with(std::string_view name, int64_t value) {
  return with(name, value == 0 ? "" : cat(value));
}

Request& Request::with(const ReleaseReport& report) {
  return with("outcome", std::string(name_of(report.outcome)))
      .with("status", report.exit_status)
      .with("waited", report.waited)
      .flag("used_turn", report.used_its_turn())
      .flag("tree_killed", report.tree_killed)
      .flag("recorded", report.is_recorded)
      .flag("asked", report.was_asked);
}

Request& Request::with(const Revocation& revocation) {
  return with("by", revocation.by)
      .with("note", revocation.note)
      .flag("now", revocation.skips_grace)
      .flag("forget", revocation.forgets_schedule);
}

Request& Request::declare(const Reply& names) {
  int64_t count = to_integer(m_words.front()).value_or(0);
  for (const Reply& name : names.items) {
    m_words.insert(m_words.begin() + ++count, name.text);
  }
  m_words.front() = cat(count);
  return flag("declared", true);
}

Command Request::command(bool cached) const {
  const auto* script = std::ranges::find(k_scripts, m_operation, &LockScript::operation);
  if (script == std::end(k_scripts)) {
    throw Error(Fault::internal, cat("there is no script for ", m_operation));
  }
  Command words{cached ? "EVALSHA" : "EVAL", cached ? script->sha1 : script->text};
  words.append_range(m_words);
  return words;
}

Counters read_counters(const Reply& state) {
  const auto count = [&state](std::string_view name) { return state[name].number().value_or(0); };
  return {.acquired = count("acquired"),
          .busy = count("busy"),
          .deduplicated = count("deduplicated"),
          .finished = count("finished"),
          .failed = count("failed"),
          .lost = count("lost"),
          .waited = span(state["waited"]),
          .held = span(state["held"]),
          .last_success = instant(state["last_success"])};
}

ScheduleText read_schedule(const Reply& reply) {
  return {reply["expression"].text, reply["zone"].text, reply["zone_rule"].text};
}

std::optional<Freeze> read_freeze(const Reply& reply) {
  return reply ? std::optional(Freeze{reply["by"].text, reply["note"].text,
                                      StoreTime(span(reply["since"])), instant(reply["ends"])})
               : std::nullopt;
}

Party read_party(const Reply& reply, StoreTime time) {
  const auto expires = reply["lane"] ? std::nullopt : instant(reply["expires"]);
  return {.owner = reply["owner"].text,
          .type = reply["type"].text,
          .host = reply["host"].text,
          .pid = reply["pid"].number().value_or(0),
          .command = reply["command"].text,
          .user = reply["user"].text,
          .note = reply["why"].text,
          .leftovers = leftovers_in(reply["note"].text),
          .since = instant(reply["since"]),
          .lease_left = expires ? std::optional(*expires - time) : std::nullopt,
          .token = reply["token"].number(),
          .slot = reply["slot"].number(),
          .finished = static_cast<bool>(reply["finished"]),
          .revoked = static_cast<bool>(reply["revoked"]),
          .revocation = read_revocation(reply),
          .unguarded = static_cast<bool>(reply["unguarded"]),
          .is_one_of_several = static_cast<bool>(reply["several"]),
          .tick = instant(reply["tick"])};
}

LockState read_lock_state(const std::string& key, const Reply& reply) {
  LockState state{.key = key,
                  .time = StoreTime(span(reply["now"])),
                  .permits = reply["permits"].number(),
                  .dedupe_key = reply["dedupe_key"].text,
                  .counters = read_counters(reply["state"]),
                  .freeze = read_freeze(reply["freeze"])};
  for (const Reply& holder : reply["holders"].items) {
    state.holders.push_back(read_party(holder, state.time));
  }
  for (const Reply& waiter : reply["waiters"].items) {
    state.waiters.push_back(read_party(waiter, state.time));
  }
  for (const Reply& run : reply["vanished"].items) {
    ++state.counters.finished;
    ++state.counters.lost;
    state.counters.held += state.history.emplace_back(read_run(run)).held;
  }
  for (const Reply& run : reply["history"].items) {
    state.history.push_back(read_run(run));
  }
  state.history.resize(std::min(state.history.size(), k_runs_remembered));
  if (reply["tick_mark"]) {
    state.tick_mark = read_tick_mark(reply["tick_mark"]);
  }
  if (const auto until = instant(reply["dedupe_until"]); until > state.time) {
    state.dedupe_left = *until - state.time;
  }
  return state;
}

} // namespace dlock::redis
