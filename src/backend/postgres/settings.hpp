#pragma once

#include "backend/store_options.hpp"

#include <map>

namespace dlock::postgres {

using Keywords = std::map<std::string, std::string>;

// A PostgreSQL URL and the options that go with it.
struct Settings {
  Keywords keywords;  // libpq's
  std::string schema; // empty: wherever the tables are
  Secret password;
  bool is_unverified = false;

  // Loads libpq. Throws a usage Error for a URL that is wrong, or does not say where the lock is.
  static Settings read(const StoreOptions& options);
};

// HOST[:PORT], for messages.
std::string server_of(Keywords keywords);

// Removes from this process's environment what would send libpq elsewhere or change its session.
// The job, which has been forked by then, keeps it.
void forget_jobs_variables();

} // namespace dlock::postgres
