#pragma once

#include "backend/redis/script.hpp"
#include "backend/redis/topology/topology.hpp"

#include <functional>
#include <map>

namespace dlock::redis {

// An open connection to one server, and what has been learned through it.
struct Server {
  Connection commands;
  bool takes_hashes = true;
  std::optional<bool> in_cluster;
  size_t most_replicas = 0;
  bool is_trusted_with_offers = false;
  Instant connected_at = now();
  Reply hello; // asked for only where INFO is not to be had in scripts
  std::set<std::string, std::less<>> refused; // commands that it does not offer

  // A second connection, for subscriptions. It serves a wait, or else client tracking.
  std::optional<Connection> listener;
  std::set<std::string> channels;
  bool tracking = false;
  bool may_listen = true;
  Instant track_again_at;
};

// Brings requests to the primary of their key.
class Router {
public:
  explicit Router(Settings settings);
  Router(const Router&) = delete;
  Router& operator=(const Router&) = delete;

  const Settings& settings() const { return m_settings; }
  Topology& topology() { return *m_topology; }

  // Runs the script, following redirects. `then` may go on talking to the server that answered.
  // After a failure the connection is dropped, so the next call resolves and connects afresh.
  using Sequel = std::function<void(Server&, const Reply&)>;
  Reply run(const Request& request, const Deadline& deadline, const Sequel& then = {},
            size_t limit = k_small_reply);

  // The server that last answered for the key, if it is still connected.
  Server* connected(const std::string& key);

  Connection dial(const net::Address& address, const Deadline& deadline);

  // For a command that a proxy may not know. Some hang up on those, which the third time in a row
  // becomes an error reply.
  Reply ask(Connection& connection, const Command& command, const Deadline& deadline,
            size_t limit = k_small_reply);

  // The same, but nil if the server does not offer the command, which it is then not asked again.
  Reply ask_if_offered(Server& server, const Command& command, const Deadline& deadline);

  // Their descriptors stay open, for a wait that is under way.
  void hang_up_listeners();

  // Whether a connection has failed since the last call of this.
  bool take_breakage();

private:
  struct Reception {
    bool was_answered = false;
    int hang_ups = 0; // in a row
  };

  Server& server_for(const std::string& key, const Deadline& deadline);
  Reply evaluate(Server& server, Request request, const Deadline& deadline, size_t limit);
  void note_cluster(Server& server, const Reply& reply, const Deadline& deadline);
  Reply run_on(Server& server, const Request& request, const Deadline& deadline, const Sequel& then,
               size_t limit);

  Settings m_settings;
  Dialer m_dialer;
  std::unique_ptr<Topology> m_topology;
  std::map<net::Address, Server> m_servers;
  std::map<std::string, net::Address> m_homes;
  std::map<std::string, Reception> m_receptions; // by command
  bool m_broke = false;
  bool m_was_redirected = false;
};

} // namespace dlock::redis
