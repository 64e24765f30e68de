#pragma once

#include "lock/claim.hpp"
#include "supervise/run_result.hpp"

#include <functional>

namespace dlock::cli {

// Opens the file of --report, or throws a usage Error. The result appends a run's line to it.
std::function<void(const RunResult&)> open_report(const std::string& path,
                                                  const std::vector<Claim>& claims, int busy_code);

} // namespace dlock::cli
