#include "os/lineage.hpp"

#include "os/host.hpp"

#include <sys/resource.h>

#include <cstring>

namespace dlock::os {

namespace {

constexpr unsigned k_id_bits = 31;
constexpr uint64_t k_id_mask = (uint64_t{1} << k_id_bits) - 1;
constexpr uint64_t k_marked = uint64_t{1} << (2 * k_id_bits);

rlimit limit_of(pid_t pid) {
  rlimit limit{};
  prlimit(pid, RLIMIT_LOCKS, nullptr, &limit);
  return limit;
}

bool is_marked(uint64_t value) {
  return value / k_marked == 1;
}

} // namespace

Lineage::Lineage() {
  std::memcpy(&m_id, random_bytes(sizeof m_id).data(), sizeof m_id);
  m_id = m_id % k_id_mask + 1;
}

void Lineage::mark(pid_t pid) {
  rlimit limit = limit_of(pid);
  m_before = limit.rlim_cur;
  m_after = limit.rlim_cur =
      k_marked | (is_marked(m_before) ? (m_before & k_id_mask) << k_id_bits : 0) | m_id;
  prlimit(pid, RLIMIT_LOCKS, &limit, nullptr);
}

void Lineage::unmark(pid_t pid) const {
  if (rlimit limit = limit_of(pid); is_marked(limit.rlim_cur) && limit.rlim_cur == m_after) {
    limit.rlim_cur = m_before;
    prlimit(pid, RLIMIT_LOCKS, &limit, nullptr);
  }
}

bool Lineage::includes(pid_t pid) const {
  const uint64_t value = limit_of(pid).rlim_cur;
  return is_marked(value) &&
         ((value & k_id_mask) == m_id || (value >> k_id_bits & k_id_mask) == m_id);
}

} // namespace dlock::os
