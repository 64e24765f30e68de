#include "os/lineage.hpp"

#include "base/error.hpp"
#include "os/host.hpp"
#include "os/local_socket.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

namespace dlock::os {

namespace {

struct Carrier {
  decltype(RLIMIT_LOCKS) resource;
  std::string_view label; // in /proc/PID/limits
};

// Linux has not enforced the first two since 2.4. gVisor refuses the first.
constexpr std::array<Carrier, 4> k_carriers{{{RLIMIT_LOCKS, "Max file locks"},
                                             {RLIMIT_RSS, "Max resident set"},
                                             {RLIMIT_FSIZE, "Max file size"},
                                             {RLIMIT_DATA, "Max data size"}}};

constexpr unsigned k_id_bits = 31;
constexpr uint64_t k_id_mask = (uint64_t{1} << k_id_bits) - 1;
constexpr uint64_t k_marked = uint64_t{1} << (2 * k_id_bits);

using Slots = std::array<uint64_t, 2>; // 0 is free

// Nothing for a real limit.
std::optional<Slots> slots_in(uint64_t limit) {
  if (limit == RLIM_INFINITY) {
    return Slots();
  }
  return limit / k_marked == 1
             ? std::optional(Slots{limit & k_id_mask, limit >> k_id_bits & k_id_mask})
             : std::nullopt;
}

// Puts `id` in the first slot that `is_wanted` accepts.
template <typename Predicate>
bool fill_slot(pid_t pid, const Carrier& carrier, uint64_t id, const Predicate& is_wanted) {
  rlimit limit{};
  auto slots = pid > 0 && prlimit(pid, carrier.resource, nullptr, &limit) == 0
                   ? slots_in(limit.rlim_cur)
                   : std::nullopt;
  auto* const slot = slots ? std::ranges::find_if(*slots, is_wanted) : nullptr;
  if (!slots || slot == slots->end()) {
    return false;
  }
  *slot = id;
  const uint64_t ids = (*slots)[0] | (*slots)[1] << k_id_bits;
  const rlimit wanted{ids == 0 ? limit.rlim_max : k_marked | ids, limit.rlim_max};
  // qemu-user only pretends to set some limits.
  return prlimit(pid, carrier.resource, &wanted, nullptr) == 0 &&
         prlimit(pid, carrier.resource, nullptr, &limit) == 0 && limit.rlim_cur == wanted.rlim_cur;
}

std::optional<uint64_t> limit_of(pid_t pid, const Carrier& carrier) {
  if (rlimit limit{}; has_own_proc() && prlimit(pid, carrier.resource, nullptr, &limit) == 0) {
    return limit.rlim_cur;
  }
  // Another user's limits, for one, show only here.
  const auto process = Process::find(pid);
  if (!process) {
    return std::nullopt;
  }
  const std::string limits = process->read("limits");
  const std::string_view soft =
      cut(trim(cut(limits, carrier.label).after.value_or("")), " ").before;
  if (soft.empty() && !Process::find(pid)) {
    return std::nullopt;
  }
  // Only gVisor tells nothing of another user's process, which could not be signalled either.
  return static_cast<uint64_t>(to_integer(soft).value_or(0));
}

Fd claim(uint64_t id) {
  return bind_local_name(cat("dlock-mark-", id));
}

} // namespace

Lineage::Lineage() {
  while (!m_claim) {
    std::memcpy(&m_id, random_bytes(sizeof m_id).data(), sizeof m_id);
    m_id = m_id % k_id_mask + 1;
    m_claim = claim(m_id);
  }
}

bool Lineage::mark(const Process& process) {
  if (includes(process.pid()) == true) {
    return true;
  }
  const pid_t pid = process.local_pid();
  // A daemon passes on the marks of locks that were released long ago.
  for (const bool evicts : {false, true}) {
    for (size_t i = 0; i < k_carriers.size(); ++i) {
      const auto is_free = [evicts](uint64_t id) { return id == 0 || (evicts && claim(id)); };
      if (fill_slot(pid, k_carriers.at(i), m_id, is_free)) {
        m_carriers_used.insert(i);
        return true;
      }
    }
  }
  return false;
}

void Lineage::unmark(const Process& process) const {
  for (const size_t i : m_carriers_used) {
    fill_slot(process.local_pid(), k_carriers.at(i), 0, [this](uint64_t id) { return id == m_id; });
  }
}

std::optional<bool> Lineage::includes(pid_t pid) const {
  for (const size_t i : m_carriers_used) {
    const auto limit = limit_of(pid, k_carriers.at(i));
    if (!limit) {
      return std::nullopt;
    }
    if (std::ranges::contains(slots_in(*limit).value_or(Slots()), m_id)) {
      return true;
    }
  }
  return false;
}

} // namespace dlock::os
