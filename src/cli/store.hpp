#pragma once

#include "backend/store_options.hpp"
#include "cli/options/settings.hpp"
#include "lock/backend.hpp"
#include "lock/retry.hpp"
#include "naming/placeholders.hpp"

namespace dlock::cli {

// The store that the settings choose, checked but not yet contacted.
struct ChosenStore {
  explicit ChosenStore(const Settings& settings);

  Deadline deadline() const { return {now() + options.timeout}; }
  // How long the store may be down before its first answer. Nobody has said that the default
  // exists.
  Duration first_contact(Duration wait = {}) const {
    return options.is_default ? 0ms : std::max(options.timeout, wait);
  }

  // For a request that may be repeated.
  template <typename Request>
  auto patiently(const Request& request) const {
    return dlock::patiently(options.timeout, request, first_contact() > 0ms);
  }

  // For one that is not repeated if it may have been applied, since it could hit what came after.
  LockState once(const std::function<LockState(const Deadline&)>& request) const;

  LockState inspect(const std::string& key) const;
  // Of the NAME operand, which may have been pasted with its prefix.
  std::string key_of_operand(const Settings& settings) const;
  // Of the names that match the GLOB operand, if there is one.
  std::vector<LockState> list(const Settings& settings, ListQuery::Interest interest) const;

  StoreOptions options;
  std::string password_file; // the one that was read, if any
  std::unique_ptr<Backend> backend;
};

// The prefix and the expanded name, checked against the limit.
std::string key_for(const Settings& settings, std::string_view name_template,
                    const naming::Job& job);

} // namespace dlock::cli
