#pragma once

#include <string>
#include <string_view>

namespace dlock::cli {

// Writes to stdout. Throws if that fails, so that a full disk is not taken for success.
void print(std::string_view text);

// For `locked`, which evaluates what dlock prints: shell text that shows `text` and exits.
std::string as_shell_output(std::string_view text);

// Text made harmless, as a line for stdout. On a terminal it is broken between words.
std::string paragraph(std::string_view text);

// Breaks text that starts at `column` into lines of at most `width`, each indented to that column.
std::string wrap(std::string_view text, size_t column, size_t width);

} // namespace dlock::cli
