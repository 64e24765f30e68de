#include "supervise/block_job.hpp"

#include "supervise/deputy.hpp"
#include "supervise/watch_loop.hpp"

#include <sys/wait.h>

namespace dlock {

namespace {

// Processes that the guardian did not start. The deputy says when they release.
class BlockJob final : public Job {
public:
  BlockJob(FrontLink& front, Block& block) : m_front(front), m_block(block) {}

  std::vector<pollfd> events() const override {
    std::vector<pollfd> events = m_front.events();
    events.push_back({m_end ? -1 : m_block.end_fd(), POLLIN, 0});
    return events;
  }

  JobState look() override {
    while (m_front.own_signals().next()) {
    }
    while (const auto message = m_front.next()) {
      m_is_claimed = m_is_claimed || message->kind == Message::Kind::claimed;
      if (message->kind == Message::Kind::released && !m_is_released) {
        m_is_released = true;
        m_end = JobEnd::with_status(W_EXITCODE(message->status, 0));
        m_end->frees_lock = !m_block.is_function();
      }
    }
    if (m_front.has_died() && !m_is_claimed) {
      // Nobody has the handle.
      return {.end = JobEnd{Outcome::cancelled, W_EXITCODE(0, SIGKILL)}, .left_nothing = true};
    }
    if (!m_end && m_block.has_ended()) {
      m_end = {Outcome::ended};
    }
    if (m_end) {
      m_block.tree().spare_what_root_starts();
    }
    return {.end = m_end,
            .is_abandoned = m_front.has_died(),
            .awaits_result = m_is_released && !m_block.spares_shell(), // as from its TERM trap
            .next_look = m_end ? k_never : m_block.next_look()};
  }

  std::string_view subject() const override {
    return m_block.spares_shell() && !m_block.is_function() ? "what this shell had started"
                                                            : "the job";
  }

  void before_stopping() override { m_block.borrow_stderr(); }

private:
  FrontLink& m_front;
  Block& m_block;
  std::optional<JobEnd> m_end;
  bool m_is_claimed = false;
  bool m_is_released = false;
};

// Nobody has the handle, mostly because the front has died.
RunResult undelivered() {
  return errno == EPIPE || errno == ECONNRESET
             ? RunResult::interruption(SIGKILL)
             : RunResult::failure(system_error("cannot pass the handle on"));
}

} // namespace

RunResult guard_block(Plan& plan, FrontLink& front, Block& block, ReleaseSocket& socket) {
  LockSession session(plan, front);
  if (const auto refusal = session.acquire()) {
    return *refusal;
  }
  block.tree().mark_root();
  BlockJob job(front, block);
  WatchLoop loop(plan, front, session, block.tree());
  RunResult acquired = session.result(Outcome::acquired);
  acquired.guardian_stays = true;
  if (!front.deliver(acquired)) {
    return undelivered();
  }
  block.let_go_of_caller();
  RunResult result = loop.run(job);
  block.finish(loop.has_stopped_job() ? std::optional(result) : std::nullopt);
  if (front.has_died() && result.outcome != Outcome::cancelled && block.spares_shell()) {
    front.deliver(result);
    tell_shell(block, socket, result);
  }
  return result;
}

RunResult acquire_unguarded(Plan& plan, FrontLink& front) {
  LockSession session(plan, front);
  if (const auto refusal = session.acquire()) {
    return *refusal;
  }
  RunResult acquired = session.result(Outcome::acquired);
  if (!front.deliver(acquired)) {
    return undelivered();
  }
  session.abandon();
  return acquired;
}

} // namespace dlock
