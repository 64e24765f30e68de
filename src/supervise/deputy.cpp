#include "supervise/deputy.hpp"

#include "base/log.hpp"
#include "os/children.hpp"
#include "supervise/helpers.hpp"
#include "supervise/tree/backoff.hpp"

#include <unistd.h>

namespace dlock {

namespace {

using Kind = Message::Kind;

// `guard` lasts as long as the guardian, which may be dead already if that fails.
void fork_deputy(
    Plan& plan, Link& guardian, ProcessTree& tree, const RunResult& told,
    const std::function<void()>& guard, const std::function<void()>& then = [] {}) {
  if (os::fork_as(k_deputy_title, plan.argv) != 0) {
    return;
  }
  setsid(); // failing that, it dies with the caller's group, and the guardian stops the job
  bool is_guarding = true;
  try {
    guard();
    is_guarding = false;
    then();
  } catch (const std::exception& error) {
    log::error(error.what());
    guardian.close();
    if (is_guarding) {
      stand_in_for_guardian(plan, &tree, told);
    }
  }
  log::drain(200ms);
  _exit(0);
}

void answer(const Block& block, ReleaseSocket& socket, const RunResult& result) {
  // A function, like a program, keeps its own status when only the release fails.
  const bool fails =
      result.release_failed && !block.is_function() && result.outcome != Outcome::lost;
  socket.answer(fails ? RunResult{Outcome::error, result.message, Fault::unavailable} : result);
}

// Passes requests to the guardian and its results back. Returns the last.
RunResult serve_block(Plan& plan, Link& guardian, Block& block, ReleaseSocket& socket) {
  RunResult told{Outcome::acquired};
  while (true) {
    std::vector<pollfd> events = socket.events();
    events.push_back({guardian.fd(), POLLIN, 0});
    os::wait_for_any(events, {socket.is_awaited() ? now() + 1s : k_never});
    if (const auto status = socket.next_status()) {
      block.tree().spare_what_root_starts();
      if (!guardian.send({.kind = Kind::released, .status = *status}) && errno != EPIPE &&
          errno != ECONNRESET) {
        throw system_error("cannot reach the guardian");
      }
    }
    while (const auto message = guardian.receive()) {
      if (message->kind == Kind::hung_up) {
        block.borrow_stderr();
        told = stand_in_for_guardian(plan, &block.tree(), told);
        guardian.report(told);
        block.finish(told);
        return told;
      }
      if (told = message->result; !told.guardian_stays) {
        return told;
      }
    }
    told.outcome == Outcome::acquired ? socket.reassure() : answer(block, socket, told);
  }
}

} // namespace

RunResult stand_in_for_guardian(Plan& plan, ProcessTree* tree, const std::optional<RunResult>& told,
                                const std::string& how) {
  if (tree != nullptr) {
    kill_and_wait(*tree);
  }
  const std::string member = told ? told->member : "";
  try {
    LockSet locks(*plan.backend, taken_claims(plan.claims, {.member = member}), plan.timeout);
    locks.take_over();
    locks.release({.outcome = told ? Outcome::killed : Outcome::cancelled,
                   .tree_killed = told.has_value(),
                   .is_recorded = told && told->is_recorded},
                  plan.timeout);
  } catch (const Error& error) {
    log::detail(cat("could not release: ", error.what()));
  }
  return {.outcome = Outcome::killed,
          .message = cat("the ", k_guardian_title, " process died", how,
                         told ? ", so the job was stopped" : ""),
          .member = member};
}

void leave_deputy(Plan& plan, Link& guardian, ProcessTree& leftovers, const RunResult& told) {
  if (os::hides_processes()) {
    throw Error(Fault::internal, "/proc hides processes (hidepid)");
  }
  // The deputy will be no ancestor of theirs.
  std::optional<MarkedTree> marked;
  ProcessTree& tree = leftovers.adopts_orphans() ? marked.emplace(leftovers) : leftovers;
  fork_deputy(plan, guardian, tree, told, [&] {
    os::let_go_of_caller();
    os::silence(STDERR_FILENO);
    std::optional<Message> last;
    while (!last || (last->kind != Kind::result && last->kind != Kind::hung_up)) {
      os::wait_for(guardian.fd(), POLLIN, {});
      last = guardian.receive();
    }
    if (last->kind == Kind::hung_up) {
      stand_in_for_guardian(plan, &tree, told);
    }
  });
}

void leave_deputy(Plan& plan, Link& guardian, Block& block, ReleaseSocket& socket) {
  RunResult last{Outcome::acquired};
  const auto guard = [&] {
    block.let_go_of_caller();
    last = serve_block(plan, guardian, block, socket);
  };
  fork_deputy(plan, guardian, block.tree(), last, guard, [&] { tell_shell(block, socket, last); });
}

void tell_shell(const Block& block, ReleaseSocket& socket, const RunResult& result) {
  while (!socket.was_asked() && !block.has_ended()) {
    std::vector<pollfd> events = socket.events();
    events.push_back({block.end_fd(), POLLIN, 0});
    os::wait_for_any(events, {block.next_look()});
    socket.next_status();
  }
  answer(block, socket, result);
}

} // namespace dlock
