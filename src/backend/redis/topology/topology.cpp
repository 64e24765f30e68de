#include "backend/redis/topology/topology.hpp"

namespace dlock::redis {

std::optional<net::Address> parse_node_address(std::string_view text, const net::Address& asked) {
  const size_t colon = text.rfind(':');
  const int64_t port =
      colon == std::string_view::npos ? 0 : to_integer(text.substr(colon + 1)).value_or(0);
  if (port < 1 || port > UINT16_MAX) {
    return std::nullopt;
  }
  std::string_view host = text.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) {
    host = host.substr(1, host.size() - 2);
  }
  return net::Address{host.empty() ? asked.host : std::string(host), static_cast<int>(port)};
}

void add_once(Addresses& addresses, const net::Address& address) {
  if (!std::ranges::contains(addresses, address)) {
    addresses.push_back(address);
  }
}

void move_to_back(Addresses& addresses, const net::Address& address) {
  std::stable_partition(addresses.begin(), addresses.end(),
                        [&](const net::Address& a) { return a != address; });
}

} // namespace dlock::redis
