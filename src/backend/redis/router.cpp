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

bool denies_hashes(const Reply& reply) {
  return reply.is_error() && to_lower(reply.text).contains("evalsha");
}

std::optional<net::Address> redirect_target(const Reply& reply, const net::Address& asked) {
  return reply.is_error() && reply.text.starts_with("MOVED ")
             ? parse_node_address(split(reply.text, ' ').back(), asked)
             : std::nullopt;
}

Error as_passing(const Error& error) {
  return {error.fault() == Fault::unavailable ? Fault::transient : error.fault(), error.what()};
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
      throw redirects > 0 ? as_passing(error) : error;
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
    if (reply["declare"]) {
      reply = evaluate(server, Request(request).declare(reply["declare"]), deadline, limit);
    }
    if (const auto target = redirect_target(reply, address)) {
      m_homes.erase(request.key());
      m_topology->redirected(request.key(), *target);
      m_was_redirected = true;
    } else if (reply.kind == Reply::Kind::array) {
      note_cluster(server, reply, deadline);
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
    throw has_others ? as_passing(error) : error;
  }
}

void Router::note_cluster(Server& server, const Reply& reply, const Deadline& deadline) {
  const std::string& mode = reply["mode"].text;
  if (mode.empty() || server.in_cluster) {
    return;
  }
  if (mode == "unknown") {
    server.hello = ask_if_offered(server, {"HELLO", "2"}, deadline);
  }
  server.in_cluster =
      mode == "cluster" || server.hello["mode"].text == "cluster" || m_was_redirected;
  if (*server.in_cluster) {
    m_topology->found_cluster(server.commands, deadline);
  }
}

Reply Router::evaluate(Server& server, Request request, const Deadline& deadline, size_t limit) {
  request.with("db", m_settings.login.database);
  if (server.in_cluster) {
    request.with("mode", *server.in_cluster ? "cluster" : "standalone");
  }
  Connection& connection = server.commands;
  Reply reply;
  if (server.takes_hashes) {
    reply = connection.call(request.command(true), deadline, limit);
    server.takes_hashes = !denies_hashes(reply);
  }
  if (!server.takes_hashes || (reply.is_error() && reply.text.starts_with("NOSCRIPT"))) {
    reply = connection.call(request.command(false), deadline, limit);
  }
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
        throw m_topology->has_arbiter() ? as_passing(error) : error;
      }
    }
  }
}

Connection Router::dial(const net::Address& address, const Deadline& deadline) {
  return m_dialer.dial(address, m_settings.login, deadline);
}

Reply Router::ask(Connection& connection, const Command& command, const Deadline& deadline,
                  size_t limit) {
  Reception& so_far = m_receptions[std::string(command.front())];
  if (!so_far.was_answered && so_far.hang_ups == 2) {
    return {.kind = Reply::Kind::error,
            .text =
                cat("unknown command ", command.front(), ", at which it hangs up as a proxy does")};
  }
  try {
    Reply reply = connection.call(command, deadline, limit);
    so_far.was_answered = true;
    return reply;
  } catch (const Error&) {
    so_far.hang_ups = connection.was_closed() ? so_far.hang_ups + 1 : 0;
    throw;
  }
}

Reply Router::ask_if_offered(Server& server, const Command& command, const Deadline& deadline) {
  if (server.refused.contains(command.front())) {
    return {};
  }
  Reply reply = ask(server.commands, command, deadline);
  if (!reply.is_error()) {
    return reply;
  }
  if (!is_not_offered(reply.text)) {
    throw reply_error(server.commands.address(), reply.text);
  }
  server.refused.emplace(command.front());
  return {};
}

void Router::hang_up_listeners() {
  for (const auto& [address, server] : m_servers) {
    if (server.listener) {
      shutdown(server.listener->fd(), SHUT_RDWR);
    }
  }
}

bool Router::take_breakage() {
  return std::exchange(m_broke, false);
}

} // namespace dlock::redis
