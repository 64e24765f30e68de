#include "cli/commands/release.hpp"

#include "cli/handle.hpp"
#include "cli/output/json.hpp"
#include "cli/output/print.hpp"
#include "cli/store.hpp"
#include "lock/lock_set.hpp"
#include "os/children.hpp"
#include "supervise/helpers.hpp"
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
    return {outcome};
  }
  return {Outcome::lost, cat("this handle no longer holds ", quote(claims.front().key),
                             ": its lease lapsed, its shell has ended, it was revoked or released "
                             "before, or it is of another store")};
}

Exit release_handle(const Settings& settings) {
  const std::vector<Claim> claims = decode_handle(settings.operands().front());
  const int exit_status = settings.integer("status", 0, 255).value_or(0);
  RunResult result = release_block(settings, claims, exit_status);
  result.wait_status.reset(); // the block's status is the caller's own business
  const Exit exit = conclude(result, k_exit_busy);
  if (settings.flag("json")) {
    print(json_line({{"key", claims.front().key}, {"released", exit.code == 0}}));
  }
  return exit;
}

} // namespace

RunResult release_block(const Settings& settings, const std::vector<Claim>& claims,
                        int exit_status) {
  os::set_process_title(k_release_title); // so that it is not taken for a part of the job
  const auto result = ReleaseSocket::ask(claims.front().owner, exit_status);
  return result ? *result : release_in_store(settings, claims, exit_status);
}

Exit execute_release(const Settings& settings) {
  settings.exclude("force", "status");
  settings.exclude("forget", "owner");
  if (settings.flag("force")) {
    return revoke(settings);
  }
  for (const OptionName name :
       std::initializer_list<OptionName>{"now", "forget", "owner", "note", "wait"}) {
    if (settings.has(name)) {
      throw settings.complaint(name, "it is for a revocation; write release --force NAME");
    }
  }
  return release_handle(settings);
}

} // namespace dlock::cli
