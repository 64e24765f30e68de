#include "backend/zookeeper/names.hpp"

namespace dlock::zookeeper {

namespace {

constexpr std::string_view k_marker = "-lock-";
constexpr size_t k_sequence_digits = 10;

// ZooKeeper refuses private-use characters, U+FFF0 and up, and all beyond 16 bits.
bool is_refused(std::string_view character) {
  return character >= "\xEE" && !(character >= "\xEF\xA4" && character < "\xEF\xBF\xB0");
}

} // namespace

std::string node_name(const std::string& key) {
  const bool is_text = printable(key) == key;
  std::string name;
  for (size_t start = 0, end = 0; start < key.size(); start = end) {
    for (end = start + 1;
         end < key.size() && (static_cast<unsigned char>(key[end]) & 0xC0U) == 0x80U; ++end) {
    }
    const std::string_view character = std::string_view(key).substr(start, end - start);
    // A leading dot is for dlock's own node, and "zookeeper" is the server's.
    if (start == 0 && (character == "." || key == "zookeeper")) {
      name += "%" + to_hex(character);
    } else if (!is_text || character == "/" || character == "%" || is_refused(character)) {
      name += percent_encode(character);
    } else {
      name += character;
    }
  }
  return name;
}

std::string ticket_prefix(const Claim& claim, std::optional<StoreTime> expires) {
  return cat(cut(claim.owner, "-").after.value_or(""), "-", claim.type.name,
             claim.ancestors.empty() ? "-s" : "-n",
             expires ? cat(expires->time_since_epoch().count()) : "", k_marker);
}

std::string ticket_name(const std::string& prefix, int64_t position) {
  const std::string digits = cat(position);
  return prefix + std::string(k_sequence_digits - std::min(digits.size(), k_sequence_digits), '0') +
         digits;
}

std::optional<TicketName> parse_ticket_name(const std::string& name) {
  const size_t head_size = name.size() - std::min(name.size(), k_sequence_digits);
  const std::string_view head = std::string_view(name).substr(0, head_size);
  const auto position = to_integer(name.substr(head_size));
  // The other two are Curator's read and write locks.
  if (!position ||
      !(head.ends_with("lock-") || head.ends_with("__READ__") || head.ends_with("__WRIT__"))) {
    return std::nullopt;
  }
  const auto parts = split(head, '-');
  const std::string owner = cat("dlock-", parts[0]);
  if (parts.size() != 5 || parts[2].empty() || !is_owner(owner)) {
    return TicketName{{{.owner = name, .type = "reentrant"}, *position, std::nullopt, name}};
  }
  const auto expires = to_integer(parts[2].substr(1));
  return TicketName{
      {{.owner = owner, .type = std::string(parts[1])}, *position, std::nullopt, name},
      parts[2].starts_with('n'),
      expires ? std::optional(StoreTime(Duration(std::max<int64_t>(*expires, 0)))) : std::nullopt};
}

} // namespace dlock::zookeeper
