#include "cli/output/print.hpp"

#include "base/error.hpp"
#include "os/files.hpp"
#include "os/host.hpp"

#include <unistd.h>

namespace dlock::cli {

namespace {

// The words, of which none is wider than that. A link stays whole, so that it can be followed.
std::vector<std::string_view> pieces_of(std::string_view text, size_t widest) {
  std::vector<std::string_view> pieces;
  for (std::string_view word : split(text, ' ')) {
    const bool is_link = cut(word, "://").after.has_value();
    while (!is_link && display_width(word) > widest) {
      word.remove_prefix(pieces.emplace_back(start_of(word, widest)).size());
    }
    pieces.push_back(word);
  }
  return pieces;
}

} // namespace

void print(std::string_view text) {
  if (!os::write_all(STDOUT_FILENO, text)) {
    throw system_error("cannot write to stdout");
  }
}

std::string as_shell_output(std::string_view text) {
  return cat("printf %s ", shell_word(text), "; exit\n");
}

std::string paragraph(std::string_view text) {
  constexpr size_t k_indent = 2;
  const auto width = os::terminal_width(STDOUT_FILENO);
  return (width ? wrap(printable(text), k_indent, *width) : printable(text)) + "\n";
}

std::string wrap(std::string_view text, size_t column, size_t width) {
  std::string wrapped;
  size_t used = column;
  for (const std::string_view word : pieces_of(text, std::max(width, column + 2) - column)) {
    const size_t length = display_width(word);
    if (!wrapped.empty()) {
      const bool fits = used + 1 + length <= width;
      wrapped += fits ? " " : "\n" + std::string(column, ' ');
      used = fits ? used + 1 : column;
    }
    wrapped += word;
    used += length;
  }
  return wrapped;
}

} // namespace dlock::cli
