#pragma once

#include "backend/local/folder.hpp"
#include "os/deadline.hpp"

#include <map>

namespace dlock::local {

// Which runs are alive, and how to wake one.
//
// A run locks one byte of the folder itself, which no clean-up removes while it is in use.
// The lock belongs to a descriptor that its front and its
// guardian both hold, so the kernel frees it only when both are gone. A run that waits or lasts
// also listens on a named pipe, its bell, whose other end reports its death.
class Presence {
public:
  explicit Presence(const Folder& folder);

  void announce(const std::string& owner);
  bool is_alive(const std::string& owner) const;

  // Returns whether it is new.
  bool install_bell(const std::string& owner);
  void ring(const std::string& owner) const;
  void remove_bell(const std::string& owner);

  // Returns when `owner` is rung, or one of the `watched` may have died.
  void await(const std::string& owner, const Strings& watched, const Deadline& deadline);

private:
  const Folder& m_folder;
  os::Fd m_holding;
  std::map<std::string, os::Fd> m_bells;
};

} // namespace dlock::local
