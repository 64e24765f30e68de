#pragma once

#include "base/text.hpp"
#include "os/clock.hpp"
#include "os/process_tree.hpp"

namespace dlock {

// A job shorter than this pays for no renewal thread and no tidying.
constexpr Duration k_moment = 10ms;

// Whoever kills dlock by name misses these, and they clean up.
constexpr std::string_view k_guardian_title = "lock-guardian";
constexpr std::string_view k_deputy_title = "lock-deputy";

// The descendants of this process, which must be adopting its orphans.
class JobTree {
public:
  enum class Scope {
    everything,
    attached, // still in the caller's session; the others are daemons
  };

  explicit JobTree(std::vector<pid_t> spared = {}) : m_spared(std::move(spared)) {}

  void spare(pid_t child) { m_spared.push_back(child); }

  // Notes the command, whose wait status reap() then keeps.
  void set_command(pid_t command) { m_command = command; }
  std::optional<int> command_status() const { return m_command_status; }
  void signal_command(int signal) const;

  // Returns whether any child is left.
  bool reap();

  // TERM, and CONT so that stopped processes can act on it.
  void terminate(Scope scope);
  void kill(Scope scope);
  void kill_and_wait();

  // A label for each live process. Empty only after two quiet walks in a row.
  Strings census(Scope scope);

private:
  void for_each(Scope scope, const std::function<void(const os::Process&)>& visit);

  std::vector<pid_t> m_spared;
  pid_t m_command = 0;
  std::optional<int> m_command_status;
  std::optional<pid_t> m_callers_session;
  size_t m_reaped = 0;
};

// Sends KILL, unless the process has a child that we may not signal. Then it is a relay such as
// sudo, which can pass on a TERM but not a KILL.
void kill_or_relay(const os::Process& process);

// "sleep[123]"
std::string label_of(const os::Process& process);

std::string leftovers_notice(const std::string& leftovers);

// "a[1], b[2], c[3] and 4 more"
std::string summarise(const Strings& processes);

} // namespace dlock
