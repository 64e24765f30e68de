#pragma once

#include "os/descriptor.hpp"
#include "os/signals.hpp"
#include "supervise/plan.hpp"

namespace dlock {

struct Message {
  enum class Kind {
    // To the guardian.
    signal,   // the front got it
    awake,    // the front is past a `suspend`
    claimed,  // a block's shell is about to get its handle
    released, // a block has ended with `status`
    // To the front.
    started,
    suspend,   // the command was stopped by `signal`, so do as it did
    continued, // and no longer is
    result,    // the last, unless it says that the guardian stays
    // To either.
    hung_up,
  };

  Kind kind;
  os::Signal signal{};
  int status = 0;
  RunResult result{};

  bool has_result() const { return kind == Kind::result || kind == Kind::started; }
};

// One end of the socket between the guardian and its front, or the front's deputy.
class Link {
public:
  Link(os::Fd socket, const Plan& plan) : m_socket(std::move(socket)), m_plan(plan) {}

  int fd() const { return m_socket.get(); }
  void close() { m_socket.close(); }

  // Neither waits. `hung_up` comes once, and closes this end. A result that is received is
  // reported.
  bool send(const Message& message);
  std::optional<Message> receive();

  // Has a run's first result reported: by the front, where a slow disk holds up no deadline, or
  // else here. Returns whether the front got it.
  bool pass_on(const RunResult& result);
  void report(const RunResult& result);

private:
  os::Fd m_socket;
  const Plan& m_plan;
  bool m_is_reported = false;
};

} // namespace dlock
