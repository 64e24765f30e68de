#include "os/signals.hpp"

#include "base/error.hpp"
#include "base/text.hpp"

#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

namespace dlock::os {

namespace {

constexpr std::array k_stop_signals{SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU};
constexpr std::array k_harmless_signals{SIGCHLD, SIGCONT, SIGURG, SIGWINCH};

sigset_t all_signals() {
  sigset_t set;
  sigfillset(&set);
  return set;
}

sigset_t only(int signal) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, signal);
  return set;
}

bool restore_default(int signal, struct sigaction* previous) {
  const struct sigaction action{};
  return sigaction(signal, &action, previous) == 0;
}

} // namespace

InheritedSignals::InheritedSignals() {
  const sigset_t blocked = all_signals();
  // With SIGCHLD ignored, the kernel would discard the command's status.
  if (sigprocmask(SIG_BLOCK, &blocked, &m_mask) != 0 ||
      !restore_default(SIGCHLD, &m_child_action)) {
    throw system_error("cannot take over the signals");
  }
}

void InheritedSignals::restore() const {
  sigaction(SIGCHLD, &m_child_action, nullptr);
  sigprocmask(SIG_SETMASK, &m_mask, nullptr);
}

InheritedSignals::Effect InheritedSignals::effect_of(int signal) const {
  struct sigaction action{};
  sigaction(signal, nullptr, &action);
  if (action.sa_handler == SIG_IGN || sigismember(&m_mask, signal) == 1 ||
      std::ranges::contains(k_harmless_signals, signal)) {
    return Effect::none;
  }
  return is_job_control(signal) ? Effect::stops : Effect::ends;
}

SignalBlock::SignalBlock() {
  const sigset_t all = all_signals();
  pthread_sigmask(SIG_BLOCK, &all, &m_mask);
}

SignalBlock::~SignalBlock() {
  pthread_sigmask(SIG_SETMASK, &m_mask, nullptr);
}

SignalReader::SignalReader() {
  const sigset_t set = all_signals();
  m_fd = Fd::checked(signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK), "signalfd");
}

std::optional<Signal> SignalReader::next() {
  signalfd_siginfo info{};
  if (read(fd(), &info, sizeof info) < 0) {
    return std::nullopt;
  }
  const auto number = static_cast<int>(info.ssi_signo);
  const bool is_from_kernel = info.ssi_code == SI_KERNEL;
  // The kernel is also the sender of an alarm that was set before dlock was executed, and a hangup
  // goes to the session's leader alone.
  const bool is_from_terminal =
      is_from_kernel &&
      (number == SIGHUP || number == SIGCONT
           ? getsid(0) != getpid()
           : number == SIGINT || number == SIGQUIT || number == SIGWINCH || is_job_control(number));
  return Signal{number, static_cast<pid_t>(info.ssi_pid), is_from_terminal};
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
  if (std::exchange(m_instant, instant) == instant && instant > now()) {
    return;
  }
  // It repeats, for a stop that comes after its signal was read and before the next set().
  itimerspec schedule{};
  if (instant != k_never) {
    schedule = {to_timespec(10ms), to_timespec(instant.time_since_epoch())};
  }
  if (timer_settime(m_timer, TIMER_ABSTIME, &schedule, nullptr) != 0 && instant != k_never) {
    throw system_error("timer_settime");
  }
}

std::optional<pid_t> take_pending(int signal) {
  const sigset_t set = only(signal);
  const timespec no_wait{};
  siginfo_t info{};
  return sigtimedwait(&set, &info, &no_wait) == signal ? std::optional(info.si_pid) : std::nullopt;
}

void stop_by(int signal, const std::function<bool()>& is_wanted) {
  struct sigaction previous{};
  restore_default(signal, &previous);
  // While it is pending, a SIGCONT discards it.
  kill(getpid(), signal);
  if (is_wanted()) {
    const sigset_t set = only(signal);
    sigprocmask(SIG_UNBLOCK, &set, nullptr);
    sigprocmask(SIG_BLOCK, &set, nullptr);
  } else {
    take_pending(signal);
  }
  sigaction(signal, &previous, nullptr);
}

void die_by(int signal) {
  prctl(PR_SET_DUMPABLE, 0);
  restore_default(signal, nullptr);
  sigset_t others = all_signals();
  sigdelset(&others, signal);
  sigprocmask(SIG_SETMASK, &others, nullptr);
  kill(getpid(), signal);
  _exit(128 + signal); // PID 1 is immune to its own signals
}

std::string signal_name(int signal) {
  if (signal >= SIGRTMIN && signal <= SIGRTMAX) {
    return signal == SIGRTMIN ? "SIGRTMIN" : cat("SIGRTMIN+", signal - SIGRTMIN);
  }
  const char* const name = sigabbrev_np(signal);
  return name != nullptr ? cat("SIG", name) : cat("signal ", signal);
}

std::optional<int> parse_signal(std::string_view text) {
  const std::string word = to_lower(trim(text));
  for (int signal = 1; signal <= SIGRTMAX; ++signal) {
    const std::string name = to_lower(signal_name(signal));
    if (!name.starts_with("signal") &&
        (word == name || "sig" + word == name || word == cat(signal))) {
      return signal;
    }
  }
  return std::nullopt;
}

bool is_job_control(int signal) {
  return signal == SIGCONT || std::ranges::contains(k_stop_signals, signal);
}

} // namespace dlock::os
