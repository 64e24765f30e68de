#pragma once

#include "base/text.hpp"
#include "os/descriptor.hpp"
#include "os/signals.hpp"

#include <sys/types.h>

#include <memory>

namespace dlock::os {

// A child that is created at once, in the caller's session and group, but executes its program only
// on start(). It dies with the thread that created it.
class Command {
public:
  // `arguments` and `signals` must outlive the Command.
  Command(const Strings& arguments, const InheritedSignals& signals);
  Command(const Command&) = delete;
  Command& operator=(const Command&) = delete;
  // Removes a child that was never started.
  ~Command();

  pid_t pid() const { return m_pid; }

  // Returns once the program runs, or cannot; the child is killed if that takes until `limit`.
  // `variables` are NAME=VALUE, laid over the environment; a bare NAME is removed from it.
  void start(const Strings& variables, Instant limit);

  // The errno value that kept the child from executing, or 0.
  int exec_error() const;

private:
  struct Launch;

  std::unique_ptr<Launch> m_launch;
  Fd m_gate;
  pid_t m_pid = 0;
  bool m_started = false;
};

} // namespace dlock::os
