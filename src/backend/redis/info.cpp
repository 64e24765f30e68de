#include "backend/redis/info.hpp"

#include <map>

namespace dlock::redis {

std::string_view Info::operator[](std::string_view name) const {
  return trim(cut(cut(m_text, cat("\n", name, ":")).after.value_or(""), "\n").before);
}

std::vector<Info::Replica> Info::replicas() const {
  std::vector<Replica> found;
  for (std::string_view line; !(line = (*this)[cat("slave", found.size())]).empty();) {
    std::map<std::string_view, std::string_view> fields;
    for (const std::string_view item : split(line, ',')) {
      fields[cut(item, "=").before] = cut(item, "=").after.value_or("");
    }
    // Other servers have other words for "online", or none.
    const std::string_view state = fields["state"];
    found.push_back(
        {{std::string(fields["ip"]), static_cast<int>(to_integer(fields["port"]).value_or(0))},
         to_integer(fields["offset"]).value_or(0),
         state == "wait_bgsave" || state.starts_with("send_bulk") || state == "bg_transfer"});
  }
  return found;
}

std::optional<size_t> Info::replicas_online() const {
  const auto connected = number("connected_slaves");
  if (!connected) {
    return std::nullopt;
  }
  const auto loading = std::ranges::count_if(replicas(), &Replica::is_loading);
  return static_cast<size_t>(std::max<int64_t>(*connected - loading, 0));
}

// Uptime is a difference of whole seconds, so 2 can mean barely more than 1.
std::optional<bool> Info::is_young() const {
  const auto uptime = number("uptime_in_seconds");
  return uptime ? std::optional(*uptime <= 2) : std::nullopt;
}

std::string Info::why_unordered() const {
  if ((*this)["role"] == "active-replica") {
    return "it is an active replica, and its peers would grant the same lock; use a server with "
           "one primary";
  }
  if (!(*this)["garnet_version"].empty()) {
    return "Garnet lets scripts overlap without --lua-transaction-mode, and does not say whether "
           "it has that; use Redis or Valkey";
  }
  return "";
}

bool Info::spares_lasting_keys() const {
  const std::string_view policy = (*this)["maxmemory_policy"];
  // Kvrocks keeps everything on disk, and has no policy.
  return policy == "noeviction" || policy.starts_with("volatile-") ||
         !(*this)["kvrocks_version"].empty();
}

// The count starts anew after a restart or a failover, but a cache that has evicted stays full.
bool Info::may_have_evicted() const {
  const int64_t limit = number("maxmemory").value_or(0);
  return number("evicted_keys") != 0 || (limit > 0 && number("used_memory") >= limit - limit / 5);
}

bool is_at_least(std::string_view version, int major, int minor) {
  const auto [first, rest] = cut(version, ".");
  return std::pair(to_integer(first).value_or(0),
                   to_integer(cut(rest.value_or(""), ".").before).value_or(0)) >=
         std::pair<int64_t, int64_t>(major, minor);
}

} // namespace dlock::redis
