#pragma once

#include "os/process.hpp"
#include "supervise/leftover_policy.hpp"

#include <poll.h>

#include <vector>

namespace dlock {

struct JobState {
  std::optional<JobEnd> end;
  bool is_abandoned = false;  // the front has died under it
  bool left_nothing = false;  // known without a look at the tree
  bool awaits_result = false; // a part of it waits for the result, and so cannot end before
  Instant next_look = k_never;
};

// What differs between a command that dlock starts and a block of a script that calls dlock.
class Job {
public:
  virtual ~Job() = default;

  // Readable when look() may have news.
  virtual std::vector<pollfd> events() const = 0;
  virtual JobState look() = 0;

  // Whether its end must be seen even after its tree has gone, for the status.
  virtual bool has_status() const { return false; }

  // What messages call it.
  virtual std::string_view subject() const { return "the job"; }

  // Whether this leftover has had the signal that ended the job, and may be cleaning up.
  virtual bool has_had_signal(const os::Process& /*process*/) const { return false; }

  virtual void before_stopping() {}
  // The caller is about to be answered, while leftovers keep the lock.
  virtual void before_lingering() {}
  // For when the tree cannot be seen.
  virtual void kill_blindly() {}
};

} // namespace dlock
