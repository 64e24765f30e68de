#pragma once

#include "backend/redis/router.hpp"

// Marks that have no expiry, so that no server evicts them, must be cleared out by hand. One index
// for each prefix says when each name's are due. It is a key of its own, in a slot of its own, so
// it cannot be changed in the same script as the marks. Failures here cost only space.
namespace dlock::redis {

class Sweeper {
public:
  explicit Sweeper(Router& router) : m_router(router) {}

  // Enters the key in the index, if the script's reply says that its marks are new.
  void enlist(const std::string& key, const Reply& reply, const Deadline& deadline);

  // Clears out more old names than were entered since the last call.
  void sweep(const Deadline& whole);

  // Throws if the index cannot be used.
  void try_index(const Deadline& deadline);

private:
  std::string index() const { return m_router.settings().prefix + "dlock-marks"; }
  void schedule(const std::string& key, const std::string& time, const Deadline& deadline);

  Router& m_router;
  std::set<std::string> m_enlisted;
  int64_t m_owed = 0;
  bool m_has_failed = false;
};

} // namespace dlock::redis
