#pragma once

#include <map>
#include <string>

namespace dlock::cli {

// Option names and their values, as a command line would spell them; "false" turns a flag off.
using Values = std::map<std::string_view, std::string>;

// Reads TOML. Paths in it count from the folder of `path`. Throws a usage Error.
Values parse_configuration(std::string_view text, const std::string& path);

} // namespace dlock::cli
