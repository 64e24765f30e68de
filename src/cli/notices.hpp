#pragma once

#include "cli/options/settings.hpp"

// Settings that are accepted, but will not do what they seem to. A cron job stays silent about
// them.
namespace dlock::cli {

struct Locking;

Strings notices_on_store(const Settings& settings, const std::string& url);
Strings notices_on_locking(const Settings& settings, const Locking& locking);

// Whether stderr is a terminal, and nothing else is going to print them.
bool shows_notices(const Settings& settings);

} // namespace dlock::cli
