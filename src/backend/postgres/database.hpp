#pragma once

#include "backend/postgres/session.hpp"

namespace dlock::postgres {

// Finds or makes dlock's tables, and runs statements on them. It connects when it needs to, and
// lets go of the connection after any failure.
class Database {
public:
  explicit Database(Settings settings) : m_settings(std::move(settings)) {}

  const Settings& settings() const { return m_settings; }
  // Those of the present connection.
  Session* session() { return m_session ? &*m_session : nullptr; }
  const std::string& schema() const { return m_schema; }
  size_t connections() const { return m_connections; }

  void disconnect() { m_session.reset(); }
  // The same, and waits a little for the server to have the connection's slot back.
  void make_room(const Deadline& deadline);

  // Nothing if the tables are missing: looking makes none.
  std::optional<Rows> query(const std::string& statement, const Strings& parameters,
                            const Deadline& deadline);

  // For a statement that may be the first to store anything, and so makes the tables if need be.
  Rows enter(const std::string& statement, const Strings& parameters, const Deadline& deadline);

private:
  std::optional<Rows> unless(std::string_view state, const std::string& statement,
                             const Strings& parameters, const Deadline& deadline);
  std::string find_schema(Session& session, const Deadline& deadline) const;

  Settings m_settings;
  std::optional<Session> m_session;
  std::string m_schema;
  size_t m_connections = 0;
  bool m_has_searched = false;
  bool m_takes_locks = false;
};

} // namespace dlock::postgres
