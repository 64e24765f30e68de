#pragma once

#include "naming/placeholders.hpp"

namespace dlock::naming {

// The lock name that a template such as "job:<1|lower>" gives for this job. Values are inserted
// once, as text. Throws a usage Error if the template is wrong or a value is missing.
// Once the name is longer than `limit`, the rest is left unexpanded.
std::string expand(std::string_view name_template, const Job& job, size_t limit = SIZE_MAX);

// The same for text that may be empty.
std::string expand_text(std::string_view name_template, const Job& job, size_t limit);

} // namespace dlock::naming
