#pragma once

#include <array>
#include <string_view>

namespace dlock {

enum class Access { exclusive, shared, permit };

struct LockType {
  std::string_view name;
  std::string_view alias; // Java's spelling
  Access access;
  bool in_arrival_order = false;
  bool keeps_counter = false; // its last token is stored for good
};

inline constexpr std::array<LockType, 6> k_lock_types{{
    {.name = "reentrant", .alias = "RE_ENTRANT_LOCK", .access = Access::exclusive},
    {.name = "fair", .alias = "FAIR_LOCK", .access = Access::exclusive, .in_arrival_order = true},
    {.name = "read", .alias = "READ_LOCK", .access = Access::shared},
    {.name = "write", .alias = "WRITE_LOCK", .access = Access::exclusive},
    {.name = "fenced", .alias = "FENCED_LOCK", .access = Access::exclusive, .keeps_counter = true},
    {.name = "semaphore", .alias = "PERMIT_EXPIRABLE_SEMAPHORE", .access = Access::permit},
}};

} // namespace dlock
