#pragma once

#include "backend/redis/client/dialer.hpp"

#include <set>

namespace dlock::redis {

using Addresses = std::vector<net::Address>;

// Where the primary of a key is, and who could take its place.
class Topology {
public:
  virtual ~Topology() = default;

  // The servers to ask about a key, the likeliest first.
  virtual Addresses candidates(const std::string& key, const Deadline& deadline) = 0;
  // All of them, or it throws.
  virtual Addresses primaries(const Deadline& deadline) = 0;

  virtual void redirected(const std::string& /*key*/, const net::Address& /*to*/) {}
  virtual void failed(const net::Address& server) = 0;

  // Called on each connection whose server says that it is part of a cluster.
  virtual void found_cluster(Connection& /*connection*/, const Deadline& /*deadline*/) {}

  // Whether something promotes replicas by itself, and can be asked about it.
  virtual bool has_arbiter() const = 0;

  // How long a dead primary may go unreplaced, if the arbiters tell, and the setting for that.
  struct Failover {
    std::optional<Duration> takes;
    std::string_view setting;
  };
  virtual Failover failover(const Deadline& deadline) = 0;

  // Dead ones included.
  virtual size_t known_replicas(const net::Address& primary) const = 0;

  // Whether a majority of the arbiters see `primary` alive in its role, and would promote none of
  // its replicas outside `covered`.
  virtual bool confirms(const net::Address& primary, const std::set<net::Address>& covered,
                        const Deadline& deadline) = 0;
};

// A primary silent for longer may be about to be replaced.
constexpr Duration k_primary_silence = 2s;
// From when a primary is taken for dead until another serves.
constexpr Duration k_election = 2s;
// Sentinel promotes no replica that has been silent for longer.
constexpr Duration k_replica_silence = 5s;

std::unique_ptr<Topology> make_sentinel_topology(const Settings& settings, Dialer& dialer);

// One server, or a cluster once it shows itself to be one.
std::unique_ptr<Topology> make_direct_topology(const Settings& settings, Dialer& dialer);

// "host:port" as Redis writes it, with a bare IPv6 address, and no host for "the same as `asked`".
std::optional<net::Address> parse_node_address(std::string_view text, const net::Address& asked);

void add_once(Addresses& addresses, const net::Address& address);
void move_to_back(Addresses& addresses, const net::Address& address);

} // namespace dlock::redis
