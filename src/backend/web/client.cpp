#include "backend/web/client.hpp"

#include "base/log.hpp"

namespace dlock::web {

void Client::move_on() {
  m_connection.reset();
  m_current = (m_current + 1) % m_site.addresses.size();
}

Answer Client::call(net::HttpRequest request, const Deadline& deadline, bool subscribes) {
  request.headers.insert({{"User-Agent", "dlock"},
                          {"Accept", "application/json"},
                          {"Content-Type", "application/json"}});
  Answer answer;
  std::optional<net::HttpConnection>& link = subscribes ? answer.watch : m_connection;
  if (!link || !link->is_ready()) {
    link.reset();
    m_connector.read_files();
    link = subscribes ? connect_here(deadline) : connect(deadline);
  }
  const Instant sent = now();
  try {
    answer.response =
        subscribes ? link->subscribe(request, deadline) : link->call(request, deadline);
  } catch (const Error& cause) {
    throw subscribes ? unreachable(m_site.name, address(), cause) : failure(cause);
  }
  answer.json = parse(answer.response.body);
  // A balancer dates its own complaints.
  if (answer.response.date && answer.json.is_object()) {
    (m_clock ? *m_clock : m_clock.emplace()).note(*answer.response.date, sent, now());
  }
  if (answer.response.status != 200) {
    answer.watch.reset();
  }
  return answer;
}

ServerClock::Bounds Client::time_bounds() const {
  if (!m_clock) {
    throw error(Fault::unsuitable, "its answers have no Date, which is the store's clock; let the "
                                   "proxy pass that header on");
  }
  return m_clock->at(now());
}

ServerClock::Time Client::time() const {
  return time_bounds().best_guess(
      std::chrono::floor<std::chrono::microseconds>(std::chrono::system_clock::now()));
}

Error Client::error(Fault fault, const std::string& cause) const {
  return {fault, cat(m_site.name, " at ", address().text(), " ", cause)};
}

Error Client::stray_answer(const net::HttpResponse& response) const {
  const int status = response.status;
  if (cut(response.body, "HTTP request to an HTTPS server").after) {
    return unreachable(m_site.name, address(), m_site.schemes.port_speaks_tls());
  }
  const Fault fault = status == 429                    ? Fault::not_ready
                      : status >= 500 || status == 408 ? Fault::transient
                      : status == 401 || status == 403 ? Fault::denied
                                                       : Fault::unsuitable;
  const std::string said = replace_all(quote(trim(response.body)), "; ", ", ");
  return unreachable(m_site.name, address(), {fault, cat("it answers ", status, " ", said)});
}

net::HttpConnection Client::connect_here(const Deadline& deadline) {
  return {m_connector.open(address(), {address().host}, deadline), address()};
}

net::HttpConnection Client::connect(const Deadline& deadline) {
  for (size_t untried = m_site.addresses.size();; --untried) {
    try {
      return connect_here(deadline.share(std::min<size_t>(untried, 3)));
    } catch (const Error& cause) {
      const Error error = failure(cause);
      if (untried == 1 || !error.is_outage() || deadline.passed()) {
        throw Error(error);
      }
      log::detail(error.what());
    }
  }
}

Error Client::failure(const Error& cause) {
  const net::Contact& contact = m_connector.contact();
  std::string cure;
  // That is all that some servers make of the wrong scheme.
  if (contact.was_closed && !contact.is_answered) {
    cure = m_site.tls ? cat("if that port has no TLS, its scheme is ", m_site.schemes.plain)
                      : cat("if that port speaks TLS, write ", m_site.schemes.secure);
  }
  Error error = unreachable(m_site.name, address(), cause, cure);
  move_on();
  return error;
}

} // namespace dlock::web
