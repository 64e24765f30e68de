#pragma once

#include "lock/claim.hpp"

namespace dlock::cli {

// OWNER:TYPE:KEY[:KEY...], with the keys percent-encoded: one word, safe in any shell.
std::string encode_handle(const std::vector<Claim>& claims);

// Enough of the claims to release them. Throws a usage Error.
std::vector<Claim> decode_handle(std::string_view handle);

} // namespace dlock::cli
