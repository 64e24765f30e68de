#pragma once

#include "base/duration.hpp"
#include "base/text.hpp"

namespace dlock {

// A message, or one line of a stored record: TAG name=value name=value, with the values
// percent-encoded.
class FieldWriter {
public:
  explicit FieldWriter(std::string_view tag) : m_text(tag) {}

  // What is empty, zero or absent is left out.
  FieldWriter& add(std::string_view name, std::string_view value);
  FieldWriter& add(std::string_view name, int64_t value);
  FieldWriter& add(std::string_view name, Duration value) { return add(name, value.count()); }
  FieldWriter& add(std::string_view name, WallTime value) {
    return add(name, value.time_since_epoch());
  }

  template <typename Value>
  FieldWriter& add(std::string_view name, const std::optional<Value>& value) {
    if (value == Value()) {
      m_text += cat(" ", name, "=0");
    }
    return value ? add(name, *value) : *this;
  }

  const std::string& text() const { return m_text; }

private:
  std::string m_text;
};

// Names that it is not asked for are ignored, so that a later dlock can add some.
class FieldReader {
public:
  explicit FieldReader(std::string_view line) : m_words(split(line, ' ')) {}

  std::string_view tag() const { return m_words.front(); }
  std::string text(std::string_view name) const;
  std::optional<int64_t> optional_number(std::string_view name) const;
  int64_t number(std::string_view name) const { return optional_number(name).value_or(0); }
  Duration span(std::string_view name) const;
  WallTime time(std::string_view name) const { return WallTime(span(name)); }
  std::optional<WallTime> optional_time(std::string_view name) const;

private:
  std::string_view raw(std::string_view name) const;

  std::vector<std::string_view> m_words;
};

} // namespace dlock
