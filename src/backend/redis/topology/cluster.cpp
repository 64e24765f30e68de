#include "backend/redis/client/errors.hpp"
#include "backend/redis/topology/topology.hpp"

#include <map>

namespace dlock::redis {

namespace {

// One line of CLUSTER NODES.
struct Node {
  std::string id;
  net::Address address;
  std::set<std::string, std::less<>> flags;
  std::string primary_id;
  Duration silence{};
  bool linked = false;
  bool has_slots = false;

  bool votes() const { return flags.contains("master") && has_slots; }
  bool is_alive(Duration longest_silence) const {
    return linked && silence <= longest_silence && !flags.contains("fail") &&
           !flags.contains("fail?");
  }
};

// The cluster as one node sees it.
struct View {
  std::vector<Node> nodes;
  std::string refusal; // why there are none

  const Node* find(const std::string& id) const {
    const auto node = std::ranges::find(nodes, id, &Node::id);
    return node != nodes.end() ? &*node : nullptr;
  }

  bool confirms(const std::string& id, const std::set<net::Address>& covered) const {
    const auto is_no_danger = [&](const Node& node) {
      return node.primary_id != id || covered.contains(node.address) ||
             !node.is_alive(k_replica_silence) || node.flags.contains("nofailover");
    };
    const Node* const primary = find(id);
    return primary != nullptr && primary->votes() && primary->is_alive(k_primary_silence) &&
           std::ranges::all_of(nodes, is_no_danger);
  }
};

// No nodes where the server is not in a cluster, or denies the command.
View ask(Connection& connection, const Deadline& deadline) {
  const auto replies =
      connection.pipeline({{"CLUSTER", "NODES"}, {"TIME"}}, deadline, k_large_reply);
  const Duration time = std::chrono::seconds(replies[1].at(0).number().value_or(0)) +
                        Duration(replies[1].at(1).number().value_or(0) / 1000);
  View view{.refusal = replies[0].is_error() ? replies[0].text : ""};
  for (const std::string_view line :
       split(replies[0].is_error() ? "" : std::string_view(replies[0].text), '\n')) {
    const auto words = split(trim(line), ' ');
    const auto address = words.size() < 8
                             ? std::nullopt
                             : parse_node_address(cut(words[1], "@").before, connection.address());
    if (address) {
      const auto flags = split(words[2], ',');
      const Duration ping_sent(to_integer(words[4]).value_or(0));
      view.nodes.push_back({.id = std::string(words[0]),
                            .address = *address,
                            .flags = {flags.begin(), flags.end()},
                            .primary_id = std::string(words[3]),
                            .silence = ping_sent == 0ms ? 0ms : time - ping_sent,
                            .linked = words[7] == "connected",
                            .has_slots = words.size() > 8});
    }
  }
  return view;
}

class DirectTopology final : public Topology {
public:
  DirectTopology(const Settings& settings, Dialer& dialer)
      : m_settings(settings), m_dialer(dialer), m_servers(settings.seeds) {}

  Addresses candidates(const std::string& key, const Deadline& /*deadline*/) override {
    const auto route = m_routes.find(key);
    return route != m_routes.end() ? Addresses{route->second} : m_servers;
  }

  Addresses primaries(const Deadline& deadline) override {
    const Addresses servers = m_servers;
    for (size_t i = 0;; ++i) {
      try {
        const Deadline share = deadline.share(servers.size() - i);
        Connection connection = m_dialer.dial(servers[i], m_settings.login, share);
        return primaries_behind(connection, share);
      } catch (const Error& error) {
        if (!error.is_outage() || i + 1 == servers.size()) {
          throw;
        }
      }
    }
  }

  void redirected(const std::string& key, const net::Address& to) override { m_routes[key] = to; }

  void failed(const net::Address& server) override {
    std::erase_if(m_routes, [&server](const auto& route) { return route.second == server; });
    move_to_back(m_servers, server);
  }

  void found_cluster(Connection& connection, const Deadline& deadline) override {
    View view = ask(connection, deadline);
    for (const Node& node : view.nodes) {
      add_once(m_servers, node.address);
      if (node.flags.contains("myself")) {
        m_ids[connection.address()] = node.id;
      }
    }
    m_view = std::move(view);
  }

  bool has_arbiter() const override { return !m_view.nodes.empty(); }

  // A node is pinged at half the time-out at the latest, and then has all of it to answer.
  Failover failover(const Deadline& deadline) override {
    constexpr std::string_view k_setting = "cluster-node-timeout";
    const auto timeout = m_dialer.dial(m_servers.front(), m_settings.login, deadline)
                             .call({"CONFIG", "GET", k_setting}, deadline)
                             .at(1)
                             .number();
    return {timeout ? std::optional(Duration(*timeout) * 3 / 2 + k_election) : std::nullopt,
            k_setting};
  }

  size_t known_replicas(const net::Address& primary) const override {
    return static_cast<size_t>(std::ranges::count(m_view.nodes, id_of(primary), &Node::primary_id));
  }

  bool confirms(const net::Address& primary, const std::set<net::Address>& covered,
                const Deadline& deadline) override {
    const Addresses electorate = voters();
    size_t untried = electorate.size();
    size_t votes = 0;
    // In the order of m_servers, which has the silent ones last.
    for (const net::Address& voter : Addresses(m_servers)) {
      if (votes > electorate.size() / 2 || !std::ranges::contains(electorate, voter)) {
        continue;
      }
      try {
        const Deadline share = deadline.share(untried--);
        Connection connection = m_dialer.dial(voter, m_settings.login, share);
        votes += ask(connection, share).confirms(id_of(primary), covered) ? 1U : 0U;
      } catch (const Error&) {
        move_to_back(m_servers, voter);
      }
    }
    return votes > electorate.size() / 2;
  }

private:
  Addresses primaries_behind(Connection& connection, const Deadline& deadline) {
    // Only a cluster minds keys of two slots, and this needs no right that a run does not.
    const std::string& prefix = m_settings.prefix;
    const Reply probe = connection.call({"EXISTS", prefix + "a", prefix + "b"}, deadline);
    if (!probe.is_error() ||
        (probe.text.starts_with("NOPERM") &&
         connection.call({"HELLO", "2"}, deadline)["mode"].text == "standalone")) {
      return {connection.address()};
    }
    found_cluster(connection, deadline);
    if (!has_arbiter()) {
      throw reply_error(connection.address(), m_view.refusal);
    }
    return voters();
  }

  Addresses voters() const {
    Addresses addresses;
    for (const Node& node : m_view.nodes) {
      if (node.votes()) {
        addresses.push_back(node.address);
      }
    }
    return addresses;
  }

  std::string id_of(const net::Address& address) const {
    if (const auto known = m_ids.find(address); known != m_ids.end()) {
      return known->second;
    }
    const auto node = std::ranges::find(m_view.nodes, address, &Node::address);
    return node != m_view.nodes.end() ? node->id : "";
  }

  const Settings& m_settings;
  Dialer& m_dialer;
  Addresses m_servers;
  std::map<std::string, net::Address> m_routes;
  std::map<net::Address, std::string> m_ids;
  View m_view;
};

} // namespace

std::unique_ptr<Topology> make_direct_topology(const Settings& settings, Dialer& dialer) {
  return std::make_unique<DirectTopology>(settings, dialer);
}

} // namespace dlock::redis
