#include "backend/postgres/session.hpp"

#include "backend/postgres/libpq.hpp"
#include "base/log.hpp"
#include "net/socket.hpp"

#include <array>
#include <future>
#include <thread>
#include <utility>

namespace dlock::postgres {

namespace {

using Result = std::unique_ptr<PGresult, void (*)(PGresult*)>;

// By SQLSTATE, or its class.
Fault fault_of(std::string_view state) {
  if (state.starts_with("28") || state == "42501") {
    return Fault::denied;
  }
  if (state == "53300" || state == "57P03") {
    return Fault::not_ready;
  }
  if (state.empty() || state.starts_with("08") || state.starts_with("40") ||
      state.starts_with("57") || state == "55P03") {
    return Fault::transient;
  }
  return state.starts_with("53") || state.starts_with("58") || state == "25006" ? Fault::unavailable
                                                                                : Fault::unsuitable;
}

// A failed connection has only its text, which at verbose level holds the server's SQLSTATE.
Fault fault_of_connecting(const std::string& message) {
  const auto says = [&message](std::string_view text) { return message.contains(text); };
  if (says("no more connections allowed")) { // PgBouncer
    return Fault::not_ready;
  }
  // First, because the text also has the names of the role and the database. A pooler gives 08P01
  // for all.
  if (const auto rest = cut(message, "FATAL:  ").after;
      rest && rest->size() > 5 && (*rest)[5] == ':' && !rest->starts_with("08P01")) {
    return fault_of(rest->substr(0, 5));
  }
  if (says("password") || says("authentication") || says("certificate") || says("SSL error") ||
      says("ermission denied")) {
    return Fault::denied;
  }
  if (says("does not support SSL")) {
    return Fault::unsuitable;
  }
  if (says("invalid ") && says(" value")) {
    return Fault::usage;
  }
  return says("closed the connection") || says("08P01") ? Fault::transient : Fault::unavailable;
}

// libpq would look the names up itself, with no deadline, and would never get past a silent server.
// So each connection starts with another.
void resolve_hosts(Keywords& keywords, size_t turn, const Deadline& deadline) {
  if (!keywords.contains("host") || keywords.contains("hostaddr")) {
    return;
  }
  const auto hosts = split(keywords["host"], ',');
  const auto ports = split(keywords["port"], ',');
  std::array<Strings, 3> lists;
  std::optional<Error> failure;
  for (size_t i = 0; i < hosts.size(); ++i) {
    const std::string host(hosts[i]);
    Strings addresses;
    try {
      if (host.empty() || host.starts_with('/') || host.starts_with('@')) {
        addresses.emplace_back();
      } else {
        std::ranges::transform(net::resolve({host, 1}, deadline), std::back_inserter(addresses),
                               &net::SocketAddress::numeric_host);
      }
    } catch (const Error& error) {
      failure = error;
    }
    for (const std::string& address : addresses) {
      lists[0].push_back(host);
      lists[1].push_back(address);
      lists[2].emplace_back(ports[std::min(i, ports.size() - 1)]);
    }
  }
  if (lists[0].empty()) {
    throw Error(*failure);
  }
  for (Strings& list : lists) {
    std::rotate(list.begin(), list.begin() + static_cast<ptrdiff_t>(turn % list.size()),
                list.end());
  }
  // A single port, or none, goes for every host.
  if (ports.size() > 1) {
    keywords["port"] = join(lists[2], ",");
  }
  keywords["host"] = join(lists[0], ",");
  keywords["hostaddr"] = join(lists[1], ",");
}

// A commit whose wait for the standby is cancelled succeeds, with nothing but a warning.
void note_skipped_standby(void* flag, const PGresult* notice) {
  const auto field = [notice](int code) {
    const char* const text = pq().PQresultErrorField(notice, code);
    return std::string_view(text != nullptr ? text : "");
  };
  if (field(PG_DIAG_SOURCE_FUNCTION) == "SyncRepWaitForLSN") {
    *static_cast<bool*>(flag) = true;
  }
}

} // namespace

Session::Session(Keywords keywords, size_t turn, const Deadline& deadline)
    : m_server(server_of(keywords)), m_connection(nullptr, pq().PQfinish) {
  const Instant began = now();
  forget_jobs_variables();
  try {
    resolve_hosts(keywords, turn, deadline);
  } catch (const Error& error) {
    throw failure(error.fault(), error.what());
  }
  std::vector<const char*> names;
  std::vector<const char*> values;
  for (const auto& [name, value] : keywords) {
    names.push_back(name.c_str());
    values.push_back(value.c_str()); // libpq ignores empty ones
  }
  names.push_back(nullptr);
  values.push_back(nullptr);
  m_connection.reset(pq().PQconnectStartParams(names.data(), values.data(), 0));
  PGconn* const connection = m_connection.get();
  pq().PQsetNoticeReceiver(connection, note_skipped_standby, &m_skipped_standby);
  pq().PQsetErrorVerbosity(connection, PQERRORS_VERBOSE);
  auto step =
      pq().PQstatus(connection) == CONNECTION_BAD ? PGRES_POLLING_FAILED : PGRES_POLLING_WRITING;
  for (; step != PGRES_POLLING_OK; step = pq().PQconnectPoll(connection)) {
    if (step == PGRES_POLLING_FAILED) {
      const std::string message = pq().PQerrorMessage(connection);
      throw failure(fault_of_connecting(message), cut(message, "failed: ").after.value_or(message));
    }
    if (!os::wait_for(pq().PQsocket(connection), step == PGRES_POLLING_READING ? POLLIN : POLLOUT,
                      deadline)) {
      throw failure(Fault::transient, "no answer in time");
    }
  }
  pq().PQsetnonblocking(connection, 1);
  m_time_to_connect = time_since(began);
}

// A server process that waits for a standby or a row does not notice that its client has gone.
Session::~Session() {
  const std::shared_ptr<PGcancel> cancel(
      m_is_running ? pq().PQgetCancel(m_connection.get()) : nullptr, pq().PQfreeCancel);
  if (!cancel) {
    return;
  }
  // The call blocks, so it gets a thread, and about as long as connecting took.
  try {
    std::packaged_task<void()> task([cancel] {
      std::array<char, 256> problem{};
      pq().PQcancel(cancel.get(), problem.data(), problem.size());
    });
    const std::future<void> sent = task.get_future();
    std::thread(std::move(task)).detach();
    sent.wait_for(std::clamp<Duration>(m_time_to_connect, 50ms, 1s));
  } catch (const std::system_error& error) {
    log::detail(cat("cannot cancel the statement: ", error.what()));
  }
}

Rows Session::query(const std::string& statement, const Strings& parameters,
                    const Deadline& deadline) {
  std::vector<const char*> values;
  std::ranges::transform(parameters, std::back_inserter(values), &std::string::c_str);
  if (pq().PQsendQueryParams(m_connection.get(), statement.c_str(), static_cast<int>(values.size()),
                             nullptr, values.data(), nullptr, nullptr, 0) == 0) {
    throw failure(Fault::transient, pq().PQerrorMessage(m_connection.get()));
  }
  m_is_running = true;
  // The last result counts: an error at the commit comes after the rows.
  Result result(nullptr, pq().PQclear);
  for (pump(deadline); PGresult* const next = pq().PQgetResult(m_connection.get());
       pump(deadline)) {
    result.reset(next);
  }
  m_is_running = false;
  if (std::exchange(m_skipped_standby, false)) {
    throw failure(Fault::transient, "the wait for its synchronous standby was cancelled");
  }
  if (pq().PQresultStatus(result.get()) == PGRES_FATAL_ERROR) {
    const auto field = [&result](int code) {
      const char* const text = pq().PQresultErrorField(result.get(), code);
      return std::string(text != nullptr ? text : "");
    };
    const Error error = failure(fault_of(field(PG_DIAG_SQLSTATE)), field(PG_DIAG_MESSAGE_PRIMARY));
    throw SqlError(error.fault(), error.what(), field(PG_DIAG_SQLSTATE));
  }
  Rows rows(static_cast<size_t>(pq().PQntuples(result.get())));
  int index = 0;
  for (Strings& row : rows) {
    for (int column = 0; column < pq().PQnfields(result.get()); ++column) {
      row.emplace_back(pq().PQgetvalue(result.get(), index, column));
    }
    ++index;
  }
  return rows;
}

// Sends and receives until the next result can be had without blocking.
void Session::pump(const Deadline& deadline) {
  PGconn* const connection = m_connection.get();
  for (int unsent = 0;
       (unsent = pq().PQflush(connection)) != 0 || pq().PQisBusy(connection) != 0;) {
    if (unsent >= 0 &&
        (deadline.passed() || !os::wait_for(pq().PQsocket(connection),
                                            unsent > 0 ? POLLIN | POLLOUT : POLLIN, deadline))) {
      throw failure(Fault::transient, "no answer in time");
    }
    if (unsent < 0 || pq().PQconsumeInput(connection) == 0) {
      throw failure(Fault::transient, "it closed the connection");
    }
  }
}

bool Session::await_notification(const Deadline& deadline) {
  PGconn* const connection = m_connection.get();
  bool notified = false;
  do {
    if (pq().PQconsumeInput(connection) == 0) {
      return false;
    }
    while (PGnotify* const notification = pq().PQnotifies(connection)) {
      pq().PQfreemem(notification);
      notified = true;
    }
  } while (!notified && os::wait_for(pq().PQsocket(connection), POLLIN, deadline));
  return true;
}

int Session::socket() const {
  return pq().PQsocket(m_connection.get());
}

int Session::announced_pid() const {
  return pq().PQbackendPID(m_connection.get());
}

Error Session::failure(Fault fault, std::string_view cause) const {
  std::string_view cure = "dlock-stores(7) says what dlock needs";
  if (cut(cause, "local user").after) {
    cure = "name the role, as in postgres://ROLE@HOST/DATABASE";
  } else if (cut(cause, "root certificate").after) {
    cure = "give the authority with --tls-ca";
  } else if (fault == Fault::denied) {
    cure = "check the role, its password and its rights: see dlock-stores(7)";
  } else if (fault == Fault::not_ready) {
    cure = "see to its limit on connections, or give a run that can be late --wait";
  } else if (cut(cause, "read-only").after) {
    cure =
        "wait for the failover to end, or if this is a standby's own address, give the primary's";
  } else if (m_is_running) {
    cure = "see that it, and any synchronous standby, is up and can be reached";
  } else if (Error(fault, "").is_outage()) {
    cure = k_outage_cure;
  }
  return {fault, cat("cannot use PostgreSQL at ", m_server, ": ", trim(cut(cause, "\n").before),
                     "; ", cure)};
}

} // namespace dlock::postgres
