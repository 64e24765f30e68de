#pragma once

#include "cli/options/settings.hpp"
#include "naming/placeholders.hpp"
#include "supervise/plan.hpp"

namespace dlock::cli {

// Applies --dedupe-key, --supersede and --any to the plan's claims.
void read_deploy_options(const Settings& settings, const naming::Job& job, Plan& plan);

// A run's --note is a template, and an operator's is text.
std::string read_note(const Settings& settings, const naming::Job& job);
std::string read_note(const Settings& settings);

// user@host
std::string operators_name();

} // namespace dlock::cli
