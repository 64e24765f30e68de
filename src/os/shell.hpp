#pragma once

#include "os/process.hpp"

// The shell that has called this process.
namespace dlock::os {

struct Caller {
  Process process;
  bool captures_output = false; // so it did start us, and has not merely adopted us
  bool is_in_doubt = false;     // it may be about to end, and leave our output to its own caller
};

// The parent, or the shell whose $(...) this process is in. Nothing if it is out of sight.
std::optional<Caller> find_caller();

// The same, but past every $(...), since a function may hand our output on.
std::optional<Caller> find_calling_script();

bool is_shell(const Process& process);
bool is_interactive_shell(const Process& process);

// Such as the tee of `exec > >(tee log)`, where `pipes` are that shell's stdout and stderr.
bool only_logs(const Process& process, const Strings& pipes);

} // namespace dlock::os
