#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace dlock {

using Strings = std::vector<std::string>;

// Joins text and integers.
template <typename... Parts>
std::string cat(const Parts&... parts) {
  std::string text;
  const auto append = [&text]<typename Part>(const Part& part) {
    if constexpr (std::integral<Part> && !std::same_as<Part, char>) {
      text += std::to_string(part);
    } else {
      text += part;
    }
  };
  (append(parts), ...);
  return text;
}

std::string join(const Strings& parts, std::string_view separator);
std::vector<std::string_view> split(std::string_view text, char separator);
// Also drops the byte-order mark that a value keeps from its file.
std::string_view trim(std::string_view text);
std::string to_lower(std::string_view text);
std::string to_hex(std::string_view bytes);
std::string replace_all(std::string_view text, std::string_view from, std::string_view to);

// Spells every byte but letters, digits, '-', '_' and '.' as %XX.
std::string percent_encode(std::string_view text);
void append_percent_encoded(std::string& encoded, std::string_view text);
std::optional<std::string> percent_decode(std::string_view text);

// The text before and after the first separator; `after` is absent without one.
struct Cut {
  std::string_view before;
  std::optional<std::string_view> after;
};
Cut cut(std::string_view text, std::string_view separator);

// The whole text as a decimal integer, or nothing.
std::optional<int64_t> to_integer(std::string_view text);

// Valid UTF-8 that a terminal only displays: every other byte is spelled \xNN.
std::string printable(std::string_view text);

// The columns that printable text takes on a terminal, and such text cut to at most that many:
// plainly, or with a sign of it.
size_t display_width(std::string_view text);
std::string_view start_of(std::string_view text, size_t columns);
std::string fit(std::string_view text, size_t columns);

// A user's value inside a message: printable, shortened and in quotes.
std::string quote(std::string_view text);

// One word for a POSIX shell.
std::string shell_word(std::string_view text);

} // namespace dlock
