#pragma once

#include <sys/types.h>

#include <functional>
#include <span>
#include <string_view>

// This process and its own children.
namespace dlock::os {

// Renames this process for ps, pgrep and killall, by overwriting the `argv` that main received.
void set_process_title(std::string_view title, std::span<char*> argv = {});

// Returns 0 in the child, which has the title. Call it before any thread exists.
pid_t fork_as(std::string_view title, std::span<char*> argv);

// A child that dies with the thread that made it, or with this object unless it was reaped before.
class BoundChild {
public:
  // The child exits when `work` returns. If it cannot be bound, it calls `failed` instead, if
  // given.
  BoundChild(std::string_view title, std::span<char*> argv, const std::function<void()>& work,
             const std::function<void()>& failed = nullptr);
  BoundChild(const BoundChild&) = delete;
  BoundChild& operator=(const BoundChild&) = delete;
  ~BoundChild();

  pid_t pid() const { return m_pid; }

  // Someone else sees to its end, after which its PID may come to be another child's.
  void disown() { m_is_owned = false; }

private:
  pid_t m_pid;
  bool m_is_owned = true;
};

void continue_if_stopped(pid_t child);

// Makes this process adopt its orphaned descendants. gVisor and qemu-user refuse.
[[nodiscard]] bool adopt_orphans();

enum class Children { none, alive, some_ended };
Children look_at_children();

// Collects every child that has ended, and given `changed`, tells it also of those that have
// stopped or been continued. True only if none is left.
bool reap_children(const std::function<void(pid_t, int wait_status)>& changed = nullptr);

void leave_session();

} // namespace dlock::os
