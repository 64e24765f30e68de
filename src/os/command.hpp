#pragma once

#include "base/text.hpp"
#include "os/descriptor.hpp"
#include "os/signals.hpp"

#include <sys/types.h>

namespace dlock::os {

// A child that is forked at once, in the caller's session and group, but executes its program only
// on start(). It dies with the thread that created it.
class Command {
public:
  Command(const Strings& arguments, const InheritedSignals& signals);
  Command(const Command&) = delete;
  Command& operator=(const Command&) = delete;
  // Removes a child that was never started.
  ~Command();

  pid_t pid() const { return m_pid; }

  // `variables` are NAME=VALUE, laid over the environment; a bare NAME is removed from it.
  void start(const Strings& variables);

  // Once the child has ended: the errno value that kept it from executing, or 0.
  int exec_error() const;

private:
  Fd m_gate;
  pid_t m_pid = 0;
  bool m_started = false;
};

} // namespace dlock::os
