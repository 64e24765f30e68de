#include "backend/postgres/session.hpp"

#include "net/url.hpp"
#include "os/files.hpp"
#include "os/host.hpp"
#include "os/library.hpp"

#include <libpq-fe.h>

#include <sys/stat.h>
#include <unistd.h>

#include <array>

namespace dlock::postgres {

namespace {

struct Libpq {
  os::Library library{"libpq.so.5", "libpq5"};
  DLOCK_IMPORT(PQbackendPID);
  DLOCK_IMPORT(PQclear);
  DLOCK_IMPORT(PQconnectPoll);
  DLOCK_IMPORT(PQconnectStartParams);
  DLOCK_IMPORT(PQconninfoFree);
  DLOCK_IMPORT(PQconninfoParse);
  DLOCK_IMPORT(PQconsumeInput);
  DLOCK_IMPORT(PQerrorMessage);
  DLOCK_IMPORT(PQfinish);
  DLOCK_IMPORT(PQflush);
  DLOCK_IMPORT(PQfreemem);
  DLOCK_IMPORT(PQgetResult);
  DLOCK_IMPORT(PQgetvalue);
  DLOCK_IMPORT(PQisBusy);
  DLOCK_IMPORT(PQnfields);
  DLOCK_IMPORT(PQnotifies);
  DLOCK_IMPORT(PQntuples);
  DLOCK_IMPORT(PQresultErrorField);
  DLOCK_IMPORT(PQresultStatus);
  DLOCK_IMPORT(PQsendQueryParams);
  DLOCK_IMPORT(PQsetErrorVerbosity);
  DLOCK_IMPORT(PQsetNoticeProcessor);
  DLOCK_IMPORT(PQsetnonblocking);
  DLOCK_IMPORT(PQsocket);
  DLOCK_IMPORT(PQstatus);
};

const Libpq& pq() {
  static const Libpq functions;
  return functions;
}

using Result = std::unique_ptr<PGresult, void (*)(PGresult*)>;
using Keywords = std::map<std::string, std::string>;

// By SQLSTATE, or its class.
Fault fault_of(std::string_view state) {
  if (state.starts_with("28") || state == "42501") {
    return Fault::denied;
  }
  if (state.empty() || state.starts_with("08") || state.starts_with("40") ||
      state.starts_with("57") || state == "53300" || state == "55P03") {
    return Fault::transient;
  }
  return state.starts_with("53") || state.starts_with("58") || state == "25006" ? Fault::unavailable
                                                                                : Fault::unsuitable;
}

// A failed connection has only its text, which at verbose level holds the server's SQLSTATE.
Fault fault_of_connecting(const std::string& message) {
  const auto says = [&message](std::string_view text) {
    return message.find(text) != std::string::npos;
  };
  if (says("password") || says("authentication") || says("certificate") || says("SSL error") ||
      says("ermission denied")) {
    return Fault::denied;
  }
  if (const auto rest = cut(message, "FATAL:  ").after;
      rest && rest->size() > 5 && (*rest)[5] == ':') {
    return fault_of(rest->substr(0, 5));
  }
  if (says("invalid ") && says(" value")) {
    return Fault::usage;
  }
  return says("closed the connection") ? Fault::transient : Fault::unavailable;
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

// libpq reads them for each connection, and dlock leaves its working directory after the first.
void anchor_files(Keywords& keywords) {
  for (const auto& [keyword, variable] : {std::pair("passfile", "PGPASSFILE"),
                                          {"sslrootcert", "PGSSLROOTCERT"},
                                          {"sslcert", "PGSSLCERT"},
                                          {"sslkey", "PGSSLKEY"},
                                          {"sslcrl", "PGSSLCRL"},
                                          {"sslcrldir", "PGSSLCRLDIR"}}) {
    const std::string given = keywords[keyword];
    const std::string path =
        given.empty() ? os::environment_variable(variable).value_or("") : given;
    if (!path.empty() && !path.starts_with('/') && access(path.c_str(), F_OK) == 0) {
      keywords[keyword] = os::absolute_path(path);
    } else if (given.empty()) {
      keywords.erase(keyword);
    }
  }
}

// libpq ignores such a file too, but says so on the job's stderr.
bool has_unusable_password_file(const Keywords& keywords) {
  const std::string path =
      keywords.contains("passfile")
          ? keywords.at("passfile")
          : os::environment_variable("PGPASSFILE")
                .value_or(os::environment_variable("HOME").value_or("") + "/.pgpass");
  struct stat status {};
  return stat(path.c_str(), &status) == 0 &&
         (!S_ISREG(status.st_mode) || (status.st_mode & (S_IRWXG | S_IRWXO)) != 0);
}

} // namespace

Keywords connection_keywords(const StoreOptions& options) {
  const auto [scheme, rest] = cut(options.url, "://");
  char* problem = nullptr;
  const std::unique_ptr<PQconninfoOption, void (*)(PQconninfoOption*)> parsed(
      pq().PQconninfoParse(cat(to_lower(scheme), "://", rest.value_or("")).c_str(), &problem),
      pq().PQconninfoFree);
  if (!parsed) {
    // The rest quotes the URL.
    const std::string cause(
        trim(cut(cut(problem != nullptr ? problem : "", "\"").before, ":").before));
    pq().PQfreemem(problem);
    throw bad_url("libpq says: " + cause);
  }
  Keywords keywords{{"fallback_application_name", "dlock"}};
  for (const PQconninfoOption* option = parsed.get(); option->keyword != nullptr; ++option) {
    if (option->val != nullptr) {
      keywords[option->keyword] = option->val;
    }
  }
  // An '@' or '/' that should have been escaped puts a piece of the password here.
  if (cat(keywords["host"], keywords["dbname"]).find('@', 1) != std::string::npos ||
      keywords["port"].find_first_not_of("0123456789,") != std::string::npos) {
    throw bad_url("its host or port is wrong; in a password, write '@' as %40 and '/' as %2F");
  }
  const std::string& own = keywords["password"];
  keywords["password"] =
      options.choose_password(own.empty() ? std::nullopt : std::optional(own)).value_or("");
  const net::TlsOptions& tls = options.tls;
  if (!tls.server_name.empty()) {
    throw Error(
        Fault::usage,
        "--tls-server-name does not apply to PostgreSQL; put host= and hostaddr= in the URL");
  }
  std::erase_if(keywords, [](const auto& entry) { return entry.second.empty(); });
  keywords.insert({{"sslrootcert", tls.ca}, {"sslcert", tls.certificate}, {"sslkey", tls.key}});
  anchor_files(keywords);
  if (has_unusable_password_file(keywords)) {
    keywords["passfile"] = "/dev/null/none";
  }
  if (keywords.contains("host") && keywords["host"].find(',') != std::string::npos) {
    keywords.insert({"target_session_attrs", "read-write"});
  }
  keywords.insert({"sslmode", tls.ca.empty() ? "" : "verify-full"});
  return keywords;
}

Session::Session(Keywords keywords, size_t turn, const Deadline& deadline)
    : m_server(keywords.contains("host")
                   ? cat(keywords["host"], keywords.contains("port") ? ":" + keywords["port"] : "")
                   : "its default address"),
      m_connection(nullptr, pq().PQfinish) {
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
  pq().PQsetNoticeProcessor(
      connection, [](void*, const char*) {}, nullptr);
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
}

Rows Session::query(const std::string& statement, const Strings& parameters,
                    const Deadline& deadline) {
  std::vector<const char*> values;
  std::ranges::transform(parameters, std::back_inserter(values), &std::string::c_str);
  if (pq().PQsendQueryParams(m_connection.get(), statement.c_str(), static_cast<int>(values.size()),
                             nullptr, values.data(), nullptr, nullptr, 0) == 0) {
    throw failure(Fault::transient, pq().PQerrorMessage(m_connection.get()));
  }
  // The last result counts: an error at the commit comes after the rows.
  Result result(nullptr, pq().PQclear);
  for (pump(deadline); PGresult* const next = pq().PQgetResult(m_connection.get());
       pump(deadline)) {
    result.reset(next);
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

int Session::announced_pid() const {
  return pq().PQbackendPID(m_connection.get());
}

Error Session::failure(Fault fault, std::string_view cause) const {
  const char* const cure = fault == Fault::denied
                               ? "check the role, its password and its rights: see dlock-stores(7)"
                               : "choose the store with --url or DLOCK_URL";
  return {fault, cat("cannot use PostgreSQL at ", m_server, ": ", trim(cut(cause, "\n").before),
                     "; ", cure)};
}

} // namespace dlock::postgres
