#include "supervise/deputy.hpp"

#include "base/log.hpp"
#include "os/children.hpp"
#include "supervise/titles.hpp"
#include "supervise/tree/patrol.hpp"

#include <unistd.h>

namespace dlock {

namespace {

using Kind = Message::Kind;

class Deputy {
public:
  // Neither a block nor a socket for the leftovers of a command.
  Deputy(Plan& plan, Link& guardian, ProcessTree& tree, Block* block, ReleaseSocket* socket)
      : m_plan(plan), m_guardian(guardian), m_tree(tree), m_block(block), m_socket(socket) {}

  void fork_and_serve() {
    if (os::fork_as(k_deputy_title, m_plan.argv) != 0) {
      return;
    }
    try {
      os::leave_session();
      serve();
    } catch (const std::exception& error) {
      log::error(error.what()); // and the guardian stops the job
    }
    log::drain(200ms);
    _exit(0);
  }

private:
  void serve() {
    if (m_block == nullptr) {
      os::let_go_of_caller();
      os::silence(STDERR_FILENO);
      while (!m_is_over) {
        os::wait_for(m_guardian.fd(), POLLIN, {});
        listen_to_guardian();
      }
      return;
    }
    m_block->let_go_of_caller();
    // A shell that was spared learns why its job was stopped when it comes to release.
    while (!m_is_over || !(m_is_released || m_block->has_ended())) {
      std::vector<pollfd> events = m_socket->events();
      events.push_back({m_is_over ? m_block->end_fd() : m_guardian.fd(), POLLIN, 0});
      os::wait_for_any(events, {std::min(m_is_over ? m_block->next_look() : k_never,
                                         m_socket->has_request() ? now() + 1s : k_never)});
      listen_to_shell();
      listen_to_guardian();
      m_result ? m_socket->answer(as_answer(*m_result)) : m_socket->reassure();
    }
  }

  void listen_to_shell() {
    if (const auto status = m_socket->next_status()) {
      m_is_released = true;
      m_block->tree().leave_root();
      if (!m_is_over && !m_guardian.send({.kind = Kind::released, .status = *status}) &&
          errno != EPIPE && errno != ECONNRESET) {
        throw system_error("cannot reach the guardian");
      }
    }
  }

  void listen_to_guardian() {
    while (const auto message = m_is_over ? std::nullopt : m_guardian.receive()) {
      if (message->kind == Kind::result) {
        m_result = message->result;
        m_is_over = !m_result->guardian_stays;
      } else if (message->kind == Kind::hung_up) {
        stand_in();
      }
    }
  }

  void stand_in() {
    if (m_block != nullptr) {
      m_block->borrow_stderr();
    }
    m_result = stand_in_for_guardian(m_plan, &m_tree, k_so_job_was_stopped);
    m_is_over = true;
    m_guardian.report(*m_result);
    if (m_block != nullptr) {
      m_block->tree().leave_root();
      if (!m_block->is_function()) {
        log::error(m_result->message);
      }
    }
  }

  // A function, like a program, keeps its own status when only the release fails.
  RunResult as_answer(const RunResult& result) const {
    return result.release_failed && !m_block->is_function() && result.outcome != Outcome::lost
               ? RunResult{Outcome::error, result.message, Fault::unavailable}
               : result;
  }

  Plan& m_plan;
  Link& m_guardian;
  ProcessTree& m_tree;
  Block* m_block;
  ReleaseSocket* m_socket;
  std::optional<RunResult> m_result;
  bool m_is_released = false;
  bool m_is_over = false;
};

} // namespace

RunResult stand_in_for_guardian(Plan& plan, ProcessTree* tree, const std::string& how) {
  if (tree != nullptr) {
    kill_and_wait(*tree);
  }
  try {
    LockSet locks(*plan.backend, plan.claims, plan.timeout);
    locks.take_over();
    locks.release({.outcome = tree != nullptr ? Outcome::killed : Outcome::cancelled,
                   .tree_killed = tree != nullptr},
                  plan.timeout);
  } catch (const Error& error) {
    log::detail(cat("could not release: ", error.what()));
  }
  return {Outcome::killed, cat("the ", k_guardian_title, " process died", how)};
}

void leave_deputy(Plan& plan, Link& guardian, ProcessTree& leftovers) {
  // The deputy will be no ancestor of theirs.
  std::optional<MarkedTree> marked;
  ProcessTree& tree = leftovers.survives_fork() ? leftovers : marked.emplace(leftovers);
  Deputy(plan, guardian, tree, nullptr, nullptr).fork_and_serve();
}

void leave_deputy(Plan& plan, Link& guardian, Block& block, ReleaseSocket& socket) {
  Deputy(plan, guardian, block.tree(), &block, &socket).fork_and_serve();
}

} // namespace dlock
