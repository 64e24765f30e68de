#pragma once

#include "backend/postgres/settings.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "os/deadline.hpp"

#include <memory>

struct pg_conn;

namespace dlock::postgres {

using Rows = std::vector<Strings>;

// A statement that the server refused.
class SqlError : public Error {
public:
  SqlError(Fault fault, const std::string& message, std::string state)
      : Error(fault, message), m_state(std::move(state)) {}

  const std::string& state() const { return m_state; }

private:
  std::string m_state;
};

// One libpq connection, driven so that no call outlasts its deadline.
class Session {
public:
  // `turn` counts the earlier tries.
  Session(Keywords keywords, size_t turn, const Deadline& deadline);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  // Cancels a statement that is still running.
  ~Session();

  // Each statement is its own transaction, so that a pooler may hand it to any server process.
  // After any exception but an SqlError, the session must be dropped.
  Rows query(const std::string& statement, const Strings& parameters, const Deadline& deadline);

  // Returns on a notification, or when the connection breaks; false in that case.
  bool await_notification(const Deadline& deadline);

  // As the handshake gave it. A pooler makes one up.
  int announced_pid() const;
  int socket() const;

private:
  void pump(const Deadline& deadline);
  Error failure(Fault fault, std::string_view cause) const;

  std::string m_server;
  std::unique_ptr<pg_conn, void (*)(pg_conn*)> m_connection;
  Duration m_time_to_connect{};
  bool m_is_running = false;
  bool m_skipped_standby = false;
};

} // namespace dlock::postgres
