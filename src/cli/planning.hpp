#pragma once

#include "cli/store.hpp"
#include "supervise/plan.hpp"

namespace dlock::cli {

Duration read_lease(const Settings& settings);

// The words that have /bin/sh run `text`, with `arguments` as $1, $2, ...
Strings shell_command(const std::string& text, std::span<const std::string> arguments);

// What the locking options ask for. The plan's command is left to the caller.
struct Locking {
  Locking(const Settings& settings, const naming::Job& job);

  // The text of --dry-run.
  std::string describe(const Settings& settings) const;

  Plan plan;
  std::string url; // without secrets
  const Strategy* strategy = nullptr;
  Duration history{}; // as it was given
  int busy_code = 0;
};

} // namespace dlock::cli
