#include "base/choice.hpp"

#include <algorithm>
#include <map>

namespace dlock {

namespace {

// Letters that are added, dropped, replaced, or swapped with the next.
size_t slips_between(std::string_view one, std::string_view other) {
  std::vector table(one.size() + 1, std::vector<size_t>(other.size() + 1));
  for (size_t i = 0; i <= one.size(); ++i) {
    for (size_t j = 0; j <= other.size(); ++j) {
      size_t& slips = table[i][j];
      slips = i == 0 || j == 0
                  ? i + j
                  : std::min({table[i - 1][j] + 1, table[i][j - 1] + 1,
                              table[i - 1][j - 1] + (one[i - 1] == other[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && one[i - 1] == other[j - 2] && one[i - 2] == other[j - 1]) {
        slips = std::min(slips, table[i - 2][j - 2] + 1);
      }
    }
  }
  return table.back().back();
}

} // namespace

std::string did_you_mean(std::string_view word, const Strings& names, std::string_view lead) {
  constexpr size_t k_longest = 40;
  const std::string typed = plain_spelling(word.substr(0, k_longest));
  std::map<size_t, Strings> by_slips;
  for (const std::string& name : names) {
    const std::string plain = plain_spelling(name);
    const size_t slips = plain == typed ? 0
                         : typed.size() > 2 && plain.starts_with(typed)
                             ? 1
                             : 2 * slips_between(typed, plain);
    if (slips <= (typed.size() > 4 ? 4 : typed.size() > 1 ? 2 : 0)) {
      by_slips[slips].push_back(cat(lead, name));
    }
  }
  return by_slips.empty() ? "" : cat("did you mean ", join(by_slips.begin()->second, " or "), "?");
}

} // namespace dlock
