#include "os/name_service.hpp"

#include "base/error.hpp"
#include "os/files.hpp"
#include "os/library.hpp"

#include <fcntl.h>
#include <nss.h>

#include <algorithm>
#include <cerrno>

namespace dlock::os {

namespace {

// In the host's order, since a stale /etc/hosts may name another server than DNS does.
[[maybe_unused]] std::string built_in_host_sources() {
  Strings order;
  for (const std::string& word : NameSources::of("hosts").words) {
    const std::string_view source = cut(word, "[").before;
    for (const char* const own : {"files", "dns"}) {
      // systemd's resolver is both.
      if ((source == own || source == "resolve") && !std::ranges::contains(order, own)) {
        order.emplace_back(own);
      }
    }
  }
  return order.empty() ? "files dns" : join(order, " ");
}

} // namespace

NameSources NameSources::of(std::string_view database) {
  const auto file = read_file(AT_FDCWD, "/etc/nsswitch.conf");
  if (!file && errno != ENOENT && errno != ENOTDIR && errno != EACCES) {
    throw system_error("cannot read /etc/nsswitch.conf");
  }
  const std::string text = replace_all(file.value_or(""), "\t", " ");
  NameSources sources;
  int lines = 0;
  for (const std::string_view line : split(text, '\n')) {
    if (trim(line).starts_with(database)) {
      const auto [name, rest] = cut(trim(line), ":");
      const auto more = split(rest.value_or(name), ' ');
      sources.words.insert(sources.words.end(), more.begin(), more.end());
      std::erase(sources.words, "");
      sources.is_plain =
          ++lines == 1 && name == database && !sources.words.empty() && !cut(line, "[").after;
    }
  }
  return sources;
}

bool NameSources::are_among(std::initializer_list<std::string_view> names) const {
  return std::ranges::all_of(words,
                             [names](auto& word) { return std::ranges::contains(names, word); });
}

void confine_name_service() {
  if constexpr (k_is_self_contained) {
    [[maybe_unused]] static const int once =
        __nss_configure_lookup("hosts", built_in_host_sources().c_str()) +
        __nss_configure_lookup("passwd", "files");
  }
}

} // namespace dlock::os
