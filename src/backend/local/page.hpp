#pragma once

#include "lock/lock_state.hpp"

namespace dlock::local {

// A ticket as the file has it. Without an expiry it is a holder's, and lives as long as its run.
struct Entry {
  std::string owner;
  int64_t position = 0;
  std::optional<StoreTime> expires;
  bool needs_process = true;
  std::string claimant;
};

// The text of a key's file: a head line, a line for each ticket, an empty line, and the record.
struct Page {
  std::string key;
  int64_t version = 0;
  int64_t last_position = 0;
  std::vector<Entry> entries;
  std::string record;

  // Moves its times by as much as the wall clock has been set since they were written.
  static Page decode(std::string_view text);
  std::string encode() const;

  Entry* find(const std::string& owner);
};

std::chrono::sys_time<std::chrono::microseconds> wall_clock();
StoreTime store_time();

} // namespace dlock::local
