#include "os/signals.hpp"

#include "base/error.hpp"
#include "base/text.hpp"

#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>

namespace dlock::os {

namespace {

constexpr std::array k_stop_signals{SIGTSTP, SIGTTIN, SIGTTOU};
constexpr std::array k_harmless_signals{SIGCHLD, SIGCONT, SIGURG, SIGWINCH};

sigset_t all_but_stop_signals() {
  sigset_t set;
  sigfillset(&set);
  for (const int signal : k_stop_signals) {
    sigdelset(&set, signal);
  }
  return set;
}

void restore_default(int signal, struct sigaction* previous) {
  const struct sigaction action {};
  sigaction(signal, &action, previous);
}

} // namespace

InheritedSignals::InheritedSignals() {
  const sigset_t blocked = all_but_stop_signals();
  sigprocmask(SIG_BLOCK, &blocked, &m_mask);
  // With SIGCHLD ignored, the kernel would discard the command's status.
  restore_default(SIGCHLD, &m_child_action);
}

void InheritedSignals::restore() const {
  sigaction(SIGCHLD, &m_child_action, nullptr);
  sigprocmask(SIG_SETMASK, &m_mask, nullptr);
}

bool InheritedSignals::would_terminate(int signal) const {
  struct sigaction action {};
  sigaction(signal, nullptr, &action);
  return action.sa_handler != SIG_IGN && sigismember(&m_mask, signal) == 0 &&
         std::ranges::count(k_harmless_signals, signal) == 0;
}

StopSignalBlock::StopSignalBlock() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &m_mask);
}

StopSignalBlock::~StopSignalBlock() {
  pthread_sigmask(SIG_SETMASK, &m_mask, nullptr);
}

SignalReader::SignalReader() {
  const sigset_t set = all_but_stop_signals();
  m_fd = Fd::checked(signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK), "signalfd");
}

std::optional<Signal> SignalReader::next() {
  signalfd_siginfo info{};
  if (read(fd(), &info, sizeof info) < 0) {
    return std::nullopt;
  }
  const auto number = static_cast<int>(info.ssi_signo);
  // The kernel is also the sender of an alarm that was set before dlock was executed.
  const bool terminal_sends_it =
      number == SIGINT || number == SIGQUIT || number == SIGHUP || number == SIGWINCH;
  return Signal{number, terminal_sends_it && info.ssi_code == SI_KERNEL};
}

WakeUpTimer::WakeUpTimer() {
  sigevent event{};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = SIGCONT;
  if (timer_create(CLOCK_BOOTTIME, &event, &m_timer) != 0) {
    throw system_error("timer_create");
  }
}

WakeUpTimer::~WakeUpTimer() {
  timer_delete(m_timer);
}

void WakeUpTimer::set(Instant instant) {
  // It repeats, for a stop that comes after its signal was read and before the next set().
  itimerspec schedule{};
  if (instant != k_never) {
    schedule = {to_timespec(10ms), to_timespec(instant.time_since_epoch())};
  }
  timer_settime(m_timer, TIMER_ABSTIME, &schedule, nullptr);
}

void die_by(int signal) {
  prctl(PR_SET_DUMPABLE, 0);
  restore_default(signal, nullptr);
  sigset_t others;
  sigfillset(&others);
  sigdelset(&others, signal);
  sigprocmask(SIG_SETMASK, &others, nullptr);
  kill(getpid(), signal);
  _exit(128 + signal); // PID 1 is immune to its own signals
}

std::string signal_name(int signal) {
  const char* const name = sigabbrev_np(signal);
  return name != nullptr ? cat("SIG", name) : cat("signal ", signal);
}

} // namespace dlock::os
