#pragma once

#include <string>
#include <string_view>

namespace dlock::os {

// The 32 raw bytes, from the system's OpenSSL.
std::string sha256(std::string_view bytes);

} // namespace dlock::os
