#pragma once

#include <optional>
#include <string>

// The user that this process runs as.
namespace dlock::os {

struct Account {
  std::string name;
  std::string home;
};

// As the system's user database has it, in every build alike, since keys and folders depend on it.
// Nothing if it has no entry. Throws if that cannot be found out.
const std::optional<Account>& own_account();

// The same name, or else the number.
std::string user_name();

// For people to read. It asks no directory service, which may hang or be down.
std::string user_label();

} // namespace dlock::os
