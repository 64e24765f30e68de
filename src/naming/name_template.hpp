#pragma once

#include "naming/placeholders.hpp"

namespace dlock::naming {

// The lock name that a template such as "job:<1|lower>" gives for this job. Values are inserted
// once, as text. Throws a usage Error if the template is wrong or a value is missing.
std::string expand(std::string_view name_template, const Job& job);

} // namespace dlock::naming
