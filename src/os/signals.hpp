#pragma once

#include "os/clock.hpp"
#include "os/descriptor.hpp"

#include <csignal>
#include <optional>
#include <string>

namespace dlock::os {

// The signal state that dlock inherited and owes to the command. Creating it blocks every signal
// but the three that stop a job, so that signals arrive only through a SignalReader.
class InheritedSignals {
public:
  InheritedSignals();

  // Async-signal-safe.
  void restore() const;

  // Whether the signal would end a program that was started in our place.
  bool would_terminate(int signal) const;

private:
  sigset_t m_mask{};
  struct sigaction m_child_action {};
};

// Holds back, for this thread and while it exists, the signals that would stop the process.
class StopSignalBlock {
public:
  StopSignalBlock();
  StopSignalBlock(const StopSignalBlock&) = delete;
  StopSignalBlock& operator=(const StopSignalBlock&) = delete;
  ~StopSignalBlock();

private:
  sigset_t m_mask{};
};

struct Signal {
  int number = 0;
  bool from_terminal = false;
};

// Reads the blocked signals of whichever process calls it, so one reader serves across a fork.
class SignalReader {
public:
  SignalReader();
  int fd() const { return m_fd.get(); }
  std::optional<Signal> next();

private:
  Fd m_fd;
};

// Sends this process SIGCONT from a given instant on, which wakes it even if it is stopped. A stop
// that comes while that signal is still pending discards it, and the timer then never fires again.
class WakeUpTimer {
public:
  WakeUpTimer();
  WakeUpTimer(const WakeUpTimer&) = delete;
  WakeUpTimer& operator=(const WakeUpTimer&) = delete;
  ~WakeUpTimer();

  void set(Instant instant);

private:
  timer_t m_timer{};
};

// Ends this process as the signal would, without a core dump of its own.
[[noreturn]] void die_by(int signal);

// "SIGTERM"
std::string signal_name(int signal);

} // namespace dlock::os
