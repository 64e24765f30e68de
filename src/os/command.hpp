#pragma once

#include "base/text.hpp"
#include "os/children.hpp"
#include "os/descriptor.hpp"
#include "os/signals.hpp"

namespace dlock::os {

// A child that is forked at once, in the caller's session and group, but executes a program only on
// start(). Until then it keeps this process's connections open.
class Command {
public:
  // `programs` are the lists of words that start() can choose from.
  Command(std::initializer_list<const Strings*> programs, const InheritedSignals& signals);

  pid_t pid() const { return m_child->pid(); }

  // `variables` are NAME=VALUE, laid over the environment; a bare NAME is removed from it.
  void start(size_t program, const Strings& variables);

  // Once the child has ended: the errno value that kept it from executing, or 0.
  int exec_error() const;

private:
  Fd m_gate;
  std::optional<BoundChild> m_child;
};

} // namespace dlock::os
