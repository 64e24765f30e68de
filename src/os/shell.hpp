#pragma once

#include "os/process.hpp"

// The shell that has called this process.
namespace dlock::os {

struct Caller {
  Process process;
  bool is_shell = false;
  bool captures_output = false; // so it did start us, and has not merely adopted us
};

// The parent, or the shell above a $(...) that is about to end. Nothing if it is out of sight.
std::optional<Caller> find_caller();

bool is_interactive_shell(const Process& process);

} // namespace dlock::os
