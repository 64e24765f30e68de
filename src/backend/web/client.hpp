#pragma once

#include "backend/store_options.hpp"
#include "backend/web/json.hpp"
#include "backend/web/server_clock.hpp"
#include "net/http.hpp"

// What the stores that speak JSON over HTTP have in common.
namespace dlock::web {

struct Site {
  std::string_view name;
  net::Schemes schemes;
  std::vector<net::Address> addresses;
  std::optional<net::TlsOptions> tls;

  bool is_unverified() const { return tls && tls->verify == net::Verify::none; }
};

struct Answer { // NOLINT(bugprone-exception-escape): a null Json throws nothing
  net::HttpResponse response;
  Json json;                                // null if the body is none
  std::optional<net::HttpConnection> watch; // for a subscription that was accepted
};

// Keeps one connection, to the first address that serves, and moves on after any trouble with it.
class Client {
public:
  explicit Client(Site site) : m_site(std::move(site)), m_connector(m_site.tls, m_site.schemes) {}

  const Site& site() const { return m_site; }
  const net::Address& address() const { return m_site.addresses[m_current]; }
  bool is_connected() const { return m_connection.has_value(); }
  void move_on();

  // Any status is an answer. A subscription gets a connection of its own, to the same address, and
  // does not move on: its deadline may be so near that a sound server seems silent.
  Answer call(net::HttpRequest request, const Deadline& deadline, bool subscribes = false);

  // These throw until an answer has had a Date.
  ServerClock::Bounds time_bounds() const;
  ServerClock::Time time() const;
  // Earlier than any host's time(), so that tokens still rise after a record has been cleared out.
  ServerClock::Time time_long_past() const { return time_bounds().earliest - 2s; }

  // About the server that has just answered.
  Error error(Fault fault, const std::string& cause) const;
  // For an answer that is in none of the store's own forms, as from a proxy or another program.
  Error stray_answer(const net::HttpResponse& response) const;

private:
  net::HttpConnection connect_here(const Deadline& deadline);
  net::HttpConnection connect(const Deadline& deadline);
  Error failure(const Error& cause);

  Site m_site;
  net::Connector m_connector;
  size_t m_current = 0;
  std::optional<net::HttpConnection> m_connection;
  std::optional<ServerClock> m_clock;
};

} // namespace dlock::web
