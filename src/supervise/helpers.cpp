#include "supervise/helpers.hpp"

#include <algorithm>

namespace dlock {

// The name alone will not do, since a job's own program may have it.
Helper helper_kind(const os::Process& process) {
  const std::string& name = process.name();
  if (name == k_release_title) {
    return std::ranges::contains(process.arguments(), "release") ? Helper::release : Helper::none;
  }
  const bool is_keeper = name == k_guardian_title || name == k_deputy_title;
  if ((!is_keeper && name != k_witness_title) || !process.is_unexecuted_fork().value_or(true)) {
    return Helper::none;
  }
  return is_keeper ? Helper::keeper : Helper::witness;
}

} // namespace dlock
