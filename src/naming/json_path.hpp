#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace dlock::naming {

// The value at a path of member names and array indexes: a string as it is, anything else as
// compact JSON with sorted members, and empty text for null or nothing. Throws a usage Error.
std::string json_at(std::string_view document, const std::vector<std::string_view>& path);

} // namespace dlock::naming
