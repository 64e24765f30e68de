#include "backend/redis/client/errors.hpp"
#include "backend/redis/topology/topology.hpp"

namespace dlock::redis {

namespace {

net::Address address_of(const Reply& instance) {
  return {instance["ip"].text, static_cast<int>(instance["port"].number().value_or(1))};
}

bool is_alive(const Reply& instance, Duration longest_silence) {
  const std::string& flags = instance["flags"].text;
  return !flags.contains("_down") && !flags.contains("disconnected") &&
         Duration(instance["last-ok-ping-reply"].number().value_or(0)) <= longest_silence;
}

// What one Sentinel knows.
struct View {
  std::string id;
  net::Address primary; // ahead of `master` while a failover is being completed
  Reply master;
  Reply replicas;
  Reply peers;

  bool confirms(const net::Address& claimed, const std::set<net::Address>& covered) const {
    const auto is_no_danger = [&covered](const Reply& replica) {
      return covered.contains(address_of(replica)) || !is_alive(replica, k_replica_silence) ||
             replica["slave-priority"].number() == 0;
    };
    return primary == claimed && address_of(master) == claimed &&
           is_alive(master, k_primary_silence) && !master["flags"].text.contains("failover") &&
           std::ranges::all_of(replicas.items, is_no_danger);
  }
};

class SentinelTopology final : public Topology {
public:
  SentinelTopology(const Settings& settings, Dialer& dialer)
      : m_settings(settings), m_dialer(dialer), m_sentinels(settings.seeds),
        m_login(settings.sentinel_login) {}

  Addresses candidates(const std::string& /*key*/, const Deadline& deadline) override {
    return primaries(deadline);
  }

  Addresses primaries(const Deadline& deadline) override {
    std::optional<Error> failure;
    const Addresses sentinels = m_sentinels;
    for (size_t i = 0; !m_primary && i < sentinels.size(); ++i) {
      try {
        m_primary = ask(sentinels[i], deadline.share(sentinels.size() - i)).primary;
      } catch (const Error& error) {
        // A Sentinel's refusal says more than another's silence.
        failure = failure && !failure->is_outage() ? failure : error;
        move_to_back(m_sentinels, sentinels[i]);
      }
    }
    if (!m_primary) {
      throw Error(*failure);
    }
    return {*m_primary};
  }

  // The Sentinel that named the server may be behind the others, so another is asked next.
  void failed(const net::Address& /*server*/) override {
    m_primary.reset();
    std::rotate(m_sentinels.begin(), m_sentinels.begin() + 1, m_sentinels.end());
  }

  bool has_arbiter() const override { return true; }
  Failover failover(const Deadline& deadline) override {
    primaries(deadline);
    return {m_down_after + k_election, "down-after-milliseconds"};
  }

  size_t known_replicas(const net::Address& /*primary*/) const override { return m_replicas; }

  bool confirms(const net::Address& primary, const std::set<net::Address>& covered,
                const Deadline& deadline) override {
    std::set<std::string> votes; // by id: one Sentinel can be known under two addresses
    const Addresses sentinels = m_sentinels;
    for (size_t i = 0; votes.size() <= m_electorate / 2 && i < sentinels.size(); ++i) {
      try {
        const View view = ask(sentinels[i], deadline.share(sentinels.size() - i));
        if (view.confirms(primary, covered)) {
          votes.insert(view.id);
        }
      } catch (const Error&) {
        move_to_back(m_sentinels, sentinels[i]);
      }
    }
    return votes.size() > m_electorate / 2;
  }

private:
  View ask(const net::Address& sentinel, const Deadline& deadline) {
    const std::string& name = m_settings.master_name;
    std::vector<Reply> replies = m_dialer.dial(sentinel, m_login, deadline)
                                     .pipeline({{"SENTINEL", "get-master-addr-by-name", name},
                                                {"SENTINEL", "master", name},
                                                {"SENTINEL", "replicas", name},
                                                {"SENTINEL", "sentinels", name},
                                                {"SENTINEL", "myid"}},
                                               deadline);
    if (replies[0].text.starts_with("NOAUTH")) {
      // Sentinels often share the servers' login.
      if (m_login.password || m_login.user ||
          !(m_settings.login.password || m_settings.login.user_may_be_password)) {
        throw Error(Fault::denied, cat("the Sentinel at ", sentinel.text(),
                                       " requires a password; "
                                       "give it with --sentinel-password-file"));
      }
      m_login = m_settings.login;
      m_login.database = 0;
      return ask(sentinel, deadline);
    }
    if (!replies[0]) {
      throw Error(Fault::unsuitable, cat("the Sentinel at ", sentinel.text(), " knows no master ",
                                         quote(name), "; check the name in the URL"));
    }
    if (const auto refusal = std::ranges::find_if(replies, &Reply::is_error);
        refusal != replies.end()) {
      throw reply_error(sentinel, refusal->text);
    }
    View view{replies[4].text,
              {replies[0].at(0).text, static_cast<int>(replies[0].at(1).number().value_or(1))},
              std::move(replies[1]),
              std::move(replies[2]),
              std::move(replies[3])};
    m_down_after = Duration(view.master["down-after-milliseconds"].number().value_or(0));
    m_replicas = view.replicas.items.size();
    m_electorate = std::max(m_electorate, view.peers.items.size() + 1);
    for (const Reply& peer : view.peers.items) {
      add_once(m_sentinels, address_of(peer));
    }
    return view;
  }

  const Settings& m_settings;
  Dialer& m_dialer;
  Addresses m_sentinels;
  Login m_login;
  std::optional<net::Address> m_primary;
  Duration m_down_after{};
  size_t m_replicas = 0;
  size_t m_electorate = 1;
};

} // namespace

std::unique_ptr<Topology> make_sentinel_topology(const Settings& settings, Dialer& dialer) {
  return std::make_unique<SentinelTopology>(settings, dialer);
}

} // namespace dlock::redis
