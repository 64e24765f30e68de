#pragma once

#include "base/error.hpp"
#include "base/text.hpp"

namespace dlock {

// Lower case without separators, so that "FAIL_FAST" and "fail-fast" compare equal.
inline std::string plain_spelling(std::string_view word) {
  std::string plain = to_lower(trim(word));
  std::erase_if(plain, [](char c) { return c == '-' || c == '_'; });
  return plain;
}

// "did you mean A or B?", with `lead` before each: the names that the word is the start of, or else
// the closest, if it is a slip or two away. Empty if there is none.
std::string did_you_mean(std::string_view word, const Strings& names, std::string_view lead = "");

template <typename Table>
Strings names_in(const Table& table) {
  Strings names;
  for (const auto& row : table) {
    names.emplace_back(row.name);
  }
  return names;
}

// The row of a table whose `name`, or `alias` where rows have one, is the word that a user typed.
template <typename Table>
const auto& choose(const Table& table, std::string_view word) {
  const std::string wanted = plain_spelling(word);
  for (const auto& row : table) {
    if constexpr (requires { row.alias; }) {
      if (!row.alias.empty() && plain_spelling(row.alias) == wanted) {
        return row;
      }
    }
    if (plain_spelling(row.name) == wanted) {
      return row;
    }
  }
  const std::string guess = did_you_mean(word, names_in(table));
  throw Error(Fault::usage, cat(quote(word), " is not one of ", join(names_in(table), ", "),
                                guess.empty() ? "" : "; ", guess));
}

} // namespace dlock
