#include "backend/redis/router.hpp"

#include "backend/redis/client/errors.hpp"

#include <utility>

namespace dlock::redis {

namespace {

constexpr int k_most_redirects = 5;

// The script's own refusals are sentences that lack only their subject.
std::optional<std::string_view> script_refusal(const Reply& reply) {
  return reply.is_error() ? cut(reply.text, "DLOCK ").after : std::nullopt;
}

bool lacks_script(const Reply& reply) {
  return reply.is_error() && (reply.text.starts_with("NOSCRIPT") ||
                              to_lower(reply.text).find("evalsha") != std::string::npos);
}

std::optional<net::Address> redirect_target(const Reply& reply, const net::Address& asked) {
  return reply.is_error() && reply.text.starts_with("MOVED ")
             ? parse_node_address(split(reply.text, ' ').back(), asked)
             : std::nullopt;
}

} // namespace

Router::Router(Settings settings)
    : m_settings(std::move(settings)), m_dialer(m_settings),
      m_topology(m_settings.master_name.empty() ? make_direct_topology(m_settings, m_dialer)
                                                : make_sentinel_topology(m_settings, m_dialer)) {}

Reply Router::run(const Request& request, const Deadline& deadline, const Sequel& then,
                  size_t limit) {
  for (int redirects = 0; redirects <= k_most_redirects; ++redirects) {
    Reply reply;
    try {
      reply = run_on(server_for(request.key(), deadline), request, deadline, then, limit);
    } catch (const Error& error) {
      // The cluster is there, so a node that is down is about to be replaced.
      throw redirects > 0 && error.is_outage() ? Error(Fault::transient, error.what()) : error;
    }
    if (const auto refusal = script_refusal(reply)) {
      throw Error(Fault::unsuitable, cat(quote(request.key()), " ", *refusal));
    }
    if (!reply.is_error()) {
      return reply;
    }
  }
  throw Error(Fault::transient, "the cluster's nodes disagree on who serves the lock; try again");
}

// Of the error replies, returns only redirects, once noted, and the script's refusals.
Reply Router::run_on(Server& server, const Request& request, const Deadline& deadline,
                     const Sequel& then, size_t limit) {
  const net::Address address = server.commands.address();
  try {
    Reply reply = evaluate(server, request, deadline, limit);
    if (const auto target = redirect_target(reply, address)) {
      m_homes.erase(request.key());
      m_topology->redirected(request.key(), *target);
      m_was_redirected = true;
    } else if (reply.kind == Reply::Kind::array) {
      if (const auto cluster = reply["cluster"].number(); cluster && !server.in_cluster) {
        server.in_cluster = *cluster == 1 || m_was_redirected;
        if (*server.in_cluster) {
          m_topology->found_cluster(server.commands, deadline);
        }
      }
      if (then) {
        then(server, reply);
      }
    } else if (!script_refusal(reply)) {
      throw reply.is_error() ? reply_error(address, reply.text) : foreign_reply_error(address);
    }
    return reply;
  } catch (const Interrupted&) {
    m_servers.erase(address);
    throw;
  } catch (const Error& error) {
    m_servers.erase(address);
    m_topology->failed(address);
    m_broke = true;
    const bool has_others = m_topology->has_arbiter() || m_settings.seeds.size() > 1;
    throw has_others && error.is_outage() ? Error(Fault::transient, error.what()) : error;
  }
}

Reply Router::evaluate(Server& server, Request request, const Deadline& deadline, size_t limit) {
  request.with("db", m_settings.login.database);
  if (server.in_cluster) {
    request.with("cluster", *server.in_cluster ? "1" : "0");
  }
  Connection& connection = server.commands;
  Reply reply;
  if (!server.has_script && request.runs_once()) {
    // A server that has the script answers before it has even received the text, let alone hashed
    // it.
    reply = connection.call_either(request.command(true), request.command(false), lacks_script,
                                   deadline);
  } else {
    reply = connection.call(request.command(server.has_script), deadline, limit);
    if (server.has_script && lacks_script(reply)) {
      reply = connection.call(request.command(false), deadline, limit);
    }
  }
  server.has_script = server.has_script || !reply.is_error();
  return reply;
}

Server* Router::connected(const std::string& key) {
  const auto home = m_homes.find(key);
  const auto server = home != m_homes.end() ? m_servers.find(home->second) : m_servers.end();
  return server != m_servers.end() ? &server->second : nullptr;
}

Server& Router::server_for(const std::string& key, const Deadline& deadline) {
  if (Server* const server = connected(key)) {
    return *server;
  }
  const Addresses candidates = m_topology->candidates(key, deadline);
  for (size_t i = 0;; ++i) {
    const net::Address& address = candidates[i];
    try {
      if (!m_servers.contains(address)) {
        m_servers.emplace(
            address,
            Server{dial(address, deadline.share(std::min<size_t>(candidates.size() - i, 3)))});
      }
      m_homes[key] = address;
      return m_servers.at(address);
    } catch (const Error& error) {
      m_topology->failed(address);
      if (!error.is_outage()) {
        throw;
      }
      if (i + 1 == candidates.size() || deadline.passed()) {
        throw Error(m_topology->has_arbiter() ? Fault::transient : error.fault(), error.what());
      }
    }
  }
}

Connection Router::dial(const net::Address& address, const Deadline& deadline) {
  return m_dialer.dial(address, m_settings.login, deadline);
}

bool Router::take_breakage() {
  return std::exchange(m_broke, false);
}

} // namespace dlock::redis
