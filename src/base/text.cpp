#include "base/text.hpp"

#include <unictype.h>
#include <unistr.h>
#include <uniwidth.h>

#include <algorithm>
#include <charconv>

namespace dlock {

namespace {

bool is_printable_ascii(char c) {
  return c >= ' ' && c <= '~';
}

struct Glyph {
  size_t bytes = 0; // 0: invalid, or not for display
  size_t columns = 0;
};

Glyph first_glyph(std::string_view text) {
  if (is_printable_ascii(text.front())) {
    return {1, 1};
  }
  // Not by the C library's locales, which a host may lack: a ZooKeeper node's name depends on this.
  ucs4_t character = 0;
  const int length =
      u8_mbtoucr(&character, reinterpret_cast<const uint8_t*>(text.data()), text.size());
  const int columns = length > 0 && uc_is_print(character) ? uc_width(character, "UTF-8") : -1;
  const bool reorders_text =
      (character >= 0x202a && character <= 0x202e) || (character >= 0x2066 && character <= 0x2069);
  return columns < 0 || reorders_text
             ? Glyph()
             : Glyph{static_cast<size_t>(length), static_cast<size_t>(columns)};
}

// The longest start of printable text that takes at most `columns`.
Glyph measure(std::string_view text, size_t columns) {
  Glyph total;
  while (total.bytes < text.size()) {
    const Glyph glyph = first_glyph(text.substr(total.bytes));
    if (glyph.bytes == 0 || total.columns + glyph.columns > columns) {
      break;
    }
    total = {total.bytes + glyph.bytes, total.columns + glyph.columns};
  }
  return total;
}

} // namespace

std::string join(const Strings& parts, std::string_view separator) {
  std::string text;
  for (const std::string& part : parts) {
    if (&part != parts.data()) {
      text += separator;
    }
    text += part;
  }
  return text;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  parts.reserve(static_cast<size_t>(std::ranges::count(text, separator)) + 1);
  for (size_t end = 0; (end = text.find(separator)) != std::string_view::npos;) {
    parts.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  parts.push_back(text);
  return parts;
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view k_blanks = " \t\r\n";
  constexpr std::string_view k_byte_order_mark = "\xEF\xBB\xBF";
  const size_t first = text.find_first_not_of(
      k_blanks, text.starts_with(k_byte_order_mark) ? k_byte_order_mark.size() : 0);
  if (first == std::string_view::npos) {
    return {};
  }
  return text.substr(first, text.find_last_not_of(k_blanks) - first + 1);
}

std::string to_lower(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') {
      c = static_cast<char>(c - 'A' + 'a');
    }
  }
  return lower;
}

std::string to_hex(std::string_view bytes) {
  constexpr std::string_view k_digits = "0123456789abcdef";
  std::string hex;
  for (const char c : bytes) {
    const auto byte = static_cast<unsigned char>(c);
    hex += k_digits[byte / 16];
    hex += k_digits[byte % 16];
  }
  return hex;
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  Cut parts = cut(text, from);
  for (; parts.after; parts = cut(*parts.after, from)) {
    result.append(parts.before).append(to);
  }
  return result.append(parts.before);
}

void append_percent_encoded(std::string& encoded, std::string_view text) {
  const auto is_plain = [](char c) {
    return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '-' ||
           c == '_' || c == '.';
  };
  for (const char* next = text.begin(); next != text.end();) {
    const char* const other = std::find_if_not(next, text.end(), is_plain);
    encoded.append(next, static_cast<size_t>(other - next));
    if (next = other; next != text.end()) {
      encoded.append("%").append(to_hex({next++, 1}));
    }
  }
}

std::string percent_encode(std::string_view text) {
  std::string encoded;
  append_percent_encoded(encoded, text);
  return encoded;
}

std::optional<std::string> percent_decode(std::string_view text) {
  std::string plain;
  Cut parts = cut(text, "%");
  for (; parts.after; parts = cut(parts.after->substr(2), "%")) {
    const std::string_view digits = parts.after->substr(0, 2);
    unsigned char byte = 0;
    if (std::from_chars(digits.begin(), digits.end(), byte, 16).ptr - digits.begin() != 2) {
      return std::nullopt;
    }
    plain.append(parts.before).push_back(static_cast<char>(byte));
  }
  return plain.append(parts.before);
}

Cut cut(std::string_view text, std::string_view separator) {
  const size_t at = text.find(separator);
  if (at == std::string_view::npos) {
    return {text, std::nullopt};
  }
  return {text.substr(0, at), text.substr(at + separator.size())};
}

std::optional<int64_t> to_integer(std::string_view text) {
  int64_t value = 0;
  const char* const last = std::to_address(text.end());
  const auto [end, problem] = std::from_chars(std::to_address(text.begin()), last, value);
  if (problem != std::errc() || end != last) {
    return std::nullopt;
  }
  return value;
}

std::string printable(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const size_t length = first_glyph(text).bytes;
    if (length == 0) {
      shown += "\\x" + to_hex(text.substr(0, 1));
    } else {
      shown += text.substr(0, length);
    }
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return shown;
}

size_t display_width(std::string_view text) {
  return measure(text, SIZE_MAX).columns;
}

std::string_view start_of(std::string_view text, size_t columns) {
  return text.substr(0, measure(text, columns).bytes);
}

std::string fit(std::string_view text, size_t columns) {
  constexpr std::string_view k_ellipsis = "..";
  if (display_width(text) <= columns) {
    return std::string(text);
  }
  const size_t kept = std::max(columns, k_ellipsis.size()) - k_ellipsis.size();
  return cat(start_of(text, kept), k_ellipsis);
}

std::string quote(std::string_view text) {
  constexpr size_t k_longest = 120;
  return cat("'", printable(text.substr(0, k_longest)), text.size() > k_longest ? "...'" : "'");
}

std::string shell_word(std::string_view text) {
  constexpr std::string_view k_plain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,:/@%";
  if (!text.empty() && text.find_first_not_of(k_plain) == std::string_view::npos) {
    return std::string(text);
  }
  return "'" + replace_all(text, "'", "'\\''") + "'";
}

} // namespace dlock
