#pragma once

#include <span>
#include <string_view>

namespace dlock::os {

// Renames this process for ps, pgrep and killall, by overwriting the `argv` that main received.
void set_process_title(std::string_view title, std::span<char*> argv);

} // namespace dlock::os
