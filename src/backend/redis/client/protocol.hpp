#pragma once

#include "base/text.hpp"

#include <memory>

struct redisReader;

namespace dlock::redis {

struct Reply {
  enum class Kind { nil, integer, text, error, array };

  Kind kind = Kind::nil;
  int64_t integer = 0;
  std::string text;
  std::vector<Reply> items;

  bool is_error() const { return kind == Kind::error; }
  explicit operator bool() const { return kind != Kind::nil; }

  // An integer, or text that spells one.
  std::optional<int64_t> number() const;

  // Both give nil for what is absent, so a reply of the wrong shape is harmless.
  const Reply& at(size_t index) const;
  // In a list of names and values, the value of `name`.
  const Reply& operator[](std::string_view name) const;
};

// The words must outlive the call that they are passed to.
using Command = std::vector<std::string_view>;

void append_command(std::string& buffer, const Command& command);

// Turns bytes into replies. Its memory grows with the bytes fed, never with what they announce.
class ReplyReader {
public:
  ReplyReader();

  void feed(std::string_view bytes);

  // The next whole reply, if there is one. Throws an Error if the bytes are not Redis's, or if one
  // reply takes more than `limit` of them.
  std::optional<Reply> next(size_t limit);

private:
  std::unique_ptr<Reply> m_root = std::make_unique<Reply>();
  std::unique_ptr<redisReader, void (*)(redisReader*)> m_reader;
  size_t m_bytes = 0;
};

} // namespace dlock::redis
