#pragma once

#include "os/clock.hpp"
#include "os/descriptor.hpp"

#include <csignal>
#include <functional>
#include <optional>
#include <string>

namespace dlock::os {

// The signal state that dlock inherited and owes to the command. Creating it blocks every signal,
// so that they arrive only through a SignalReader.
class InheritedSignals {
public:
  InheritedSignals();

  void restore() const;

  // What the signal would do to a program that was started in our place.
  enum class Effect { none, stops, ends };
  Effect effect_of(int signal) const;

private:
  sigset_t m_mask{};
  struct sigaction m_child_action{};
};

// Holds back, for this thread and while it exists, every signal, for the sake of those that stop.
class SignalBlock {
public:
  SignalBlock();
  SignalBlock(const SignalBlock&) = delete;
  SignalBlock& operator=(const SignalBlock&) = delete;
  ~SignalBlock();

private:
  sigset_t m_mask{};
};

struct Signal {
  int number = 0;
  pid_t sender = 0;           // 0 for the kernel, or from outside our namespace
  bool reached_group = false; // as far as is known: the whole process group got it
};

// Reads the blocked signals. Under gVisor it serves only the process that made it.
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
  Instant m_instant = k_never;
};

// Takes that signal if it is pending, and returns its sender.
std::optional<pid_t> take_pending(int signal);

// Stops this process as the signal would, and returns once it is continued. `is_wanted` is asked
// when a SIGCONT can no longer be missed.
void stop_by(int signal, const std::function<bool()>& is_wanted);

// Ends this process as the signal would, without a core dump of its own.
[[noreturn]] void die_by(int signal);

// "SIGTERM"
std::string signal_name(int signal);

// Reads "TERM", "sigterm", "15" or "RTMIN+3".
std::optional<int> parse_signal(std::string_view text);

bool is_job_control(int signal);

} // namespace dlock::os
