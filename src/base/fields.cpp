#include "base/fields.hpp"

#include <algorithm>

namespace dlock {

FieldWriter& FieldWriter::add(std::string_view name, std::string_view value) {
  if (!value.empty()) {
    append_percent_encoded(m_text.append(" ").append(name).append("="), value);
  }
  return *this;
}

FieldWriter& FieldWriter::add(std::string_view name, int64_t value) {
  return value == 0 ? *this : add(name, std::string_view(std::to_string(value)));
}

std::string_view FieldReader::raw(std::string_view name) const {
  for (const std::string_view word : m_words) {
    if (word.size() > name.size() && word[name.size()] == '=' && word.starts_with(name)) {
      return word.substr(name.size() + 1);
    }
  }
  return {};
}

std::string FieldReader::text(std::string_view name) const {
  return percent_decode(raw(name)).value_or("");
}

std::optional<int64_t> FieldReader::optional_number(std::string_view name) const {
  // No number that dlock writes is larger, and sums of these cannot overflow.
  constexpr int64_t k_largest = int64_t{1} << 53U;
  const auto value = to_integer(raw(name));
  return value ? std::optional(std::clamp(*value, -k_largest, k_largest)) : std::nullopt;
}

Duration FieldReader::span(std::string_view name) const {
  // The year 2248, as far as a clock of nanoseconds reaches.
  constexpr int64_t k_longest = int64_t{1} << 43U;
  return Duration(std::clamp<int64_t>(number(name), 0, k_longest));
}

std::optional<WallTime> FieldReader::optional_time(std::string_view name) const {
  return optional_number(name) ? std::optional(time(name)) : std::nullopt;
}

} // namespace dlock
