#include "cli/commands/release.hpp"

#include "cli/handle.hpp"
#include "cli/output/json.hpp"
#include "cli/output/print.hpp"
#include "cli/store.hpp"
#include "lock/lock_set.hpp"
#include "supervise/release_socket.hpp"

namespace dlock::cli {

namespace {

RunResult release_in_store(const Settings& settings, const std::vector<Claim>& claims,
                           int exit_status) {
  const ChosenStore store(settings);
  LockSet locks(*store.backend, claims, store.options.timeout);
  locks.take_over();
  const Outcome outcome = exit_status == 0 ? Outcome::ran : Outcome::failed;
  if (locks.release({outcome, exit_status}, store.options.timeout)) {
    return {{.outcome = outcome}};
  }
  return {{.outcome = Outcome::lost},
          cat("this handle no longer holds ", quote(claims.front().key),
              ": its lease lapsed, it was released before, or it is of another store")};
}

Exit release_handle(const Settings& settings) {
  const std::vector<Claim> claims = decode_handle(settings.operands().front());
  const int exit_status = settings.integer("status", 0, 255).value_or(0);
  RunResult result = release_block(settings, claims, exit_status);
  result.facts.wait_status.reset(); // the block's status is the caller's own business
  const Exit exit = conclude(result, k_exit_busy);
  if (settings.flag("json")) {
    print(json_line({{"key", claims.front().key}, {"released", exit.code == 0}}));
  }
  return exit;
}

bool must_be_waited_for(const Party& holder) {
  return is_owner(holder.owner) && !holder.finished;
}

void await_departure(const ChosenStore& store, const LockState& before) {
  const auto was_revoked = [&before](const Party& holder) {
    return must_be_waited_for(holder) &&
           std::ranges::count(before.holders, holder.owner, &Party::owner) > 0;
  };
  for (Duration pause = 2ms; std::ranges::any_of(before.holders, was_revoked);
       pause = std::min<Duration>(pause * 2, 200ms)) {
    os::sleep_until({now() + pause});
    if (std::ranges::none_of(store.inspect(before.key).holders, was_revoked)) {
      return;
    }
  }
}

std::string what_became_of(const Party& holder, StoreTime time) {
  if (holder.finished) {
    return "cleared " + describe(holder, time);
  }
  return must_be_waited_for(holder)
             ? "revoked the hold of " + describe(holder, time)
             : cat("deleted the hold of ", describe(holder, time), ", which was not stopped");
}

Exit release_by_force(const Settings& settings) {
  const std::string key = key_for(settings, settings.operands().front(), {});
  const ChosenStore store(settings);
  const LockState before = store.backend->revoke(key, store.deadline());
  await_departure(store, before);
  if (settings.flag("json")) {
    print(json_line({{"key", key},
                     {"holders", to_json(before.holders)},
                     {"dedupe_cleared", before.dedupe_left.has_value()}}));
    return {};
  }
  Strings lines;
  for (const Party& holder : before.holders) {
    lines.push_back(what_became_of(holder, before.time));
  }
  if (before.dedupe_left) {
    lines.emplace_back("cleared the dedupe mark");
  }
  for (const std::string& line : lines.empty() ? Strings{"it was not held"} : lines) {
    print(settings.flag("quiet") ? "" : printable(cat(key, ": ", line)) + "\n");
  }
  return {};
}

} // namespace

RunResult release_block(const Settings& settings, const std::vector<Claim>& claims,
                        int exit_status) {
  const auto result = ReleaseSocket::ask(claims.front().owner, exit_status);
  return result ? *result : release_in_store(settings, claims, exit_status);
}

Exit execute_release(const Settings& settings) {
  settings.exclude("force", "status");
  return settings.flag("force") ? release_by_force(settings) : release_handle(settings);
}

} // namespace dlock::cli
