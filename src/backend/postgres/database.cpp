#include "backend/postgres/database.hpp"

#include "backend/postgres/statements.hpp"
#include "os/descriptor.hpp"

#include <fcntl.h>

#include <utility>

namespace dlock::postgres {

namespace {

constexpr std::string_view k_undefined_table = "42P01";
constexpr std::string_view k_undefined_schema = "3F000";

// With escapes, so that no name can end the quotes or the DO block around it.
std::string identifier(std::string_view name) {
  std::string escaped;
  for (const char c : name) {
    const bool is_plain =
        std::isalnum(static_cast<unsigned char>(c)) != 0 || static_cast<unsigned char>(c) > 127;
    escaped += is_plain ? std::string(1, c) : "\\00" + to_hex({&c, 1});
  }
  return cat("U&\"", escaped, "\"");
}

void require_lock(const std::string& answer) {
  if (answer == "f") {
    throw Error(Fault::transient, "an older dlock is making its tables; try again");
  }
}

Strings schemas_with_tables(Session& session, bool takes_locks, const Deadline& deadline) {
  Strings names;
  for (const Strings& row : session.query(sql::k_schemas, {takes_locks ? "t" : "f"}, deadline)) {
    const bool is_lasting_table = (row.at(1) == "r" || row.at(1) == "p") && row.at(2) != "t";
    if (is_lasting_table) {
      require_lock(row.at(3));
      names.push_back(row.at(0));
    }
  }
  std::ranges::sort(names);
  return names;
}

} // namespace

std::optional<Rows> Database::query(const std::string& statement, const Strings& parameters,
                                    const Deadline& deadline) {
  const bool is_known = m_session && m_has_searched;
  auto rows = unless(k_undefined_table, statement, parameters, deadline);
  if (!rows && is_known) {
    // They have been dropped, and others may have been made elsewhere since.
    m_has_searched = false;
    rows = unless(k_undefined_table, statement, parameters, deadline);
  }
  return rows;
}

Rows Database::enter(const std::string& statement, const Strings& parameters,
                     const Deadline& deadline) {
  if (!std::exchange(m_takes_locks, true)) {
    m_has_searched = false;
  }
  if (auto rows = query(statement, parameters, deadline)) {
    return *std::move(rows);
  }
  try {
    // Only then the schema, which takes a right on the whole database even if it exists.
    if (!unless(k_undefined_schema, sql::k_create_tables, {}, deadline)) {
      unless("", sql::k_create_schema, {}, deadline);
      unless("", sql::k_create_tables, {}, deadline);
    }
  } catch (const Error& error) {
    throw error.fault() != Fault::denied
        ? error
        : Error(Fault::denied,
                cat(cut(error.what(), "; ").before, ", in making the tables in the schema ",
                    quote(m_schema),
                    "; choose another with ?schema=NAME, or make them as dlock-stores(7) shows"));
  }
  return unless("", statement, parameters, deadline).value_or(Rows());
}

// Nothing if the server refuses with that SQLSTATE.
std::optional<Rows> Database::unless(std::string_view state, const std::string& statement,
                                     const Strings& parameters, const Deadline& deadline) try {
  if (!m_session) {
    m_settings.keywords["password"] = m_settings.password();
    m_has_searched = false;
  }
  Session& session =
      m_session ? *m_session : m_session.emplace(m_settings.keywords, m_connections++, deadline);
  if (!std::exchange(m_has_searched, true)) {
    m_schema = m_settings.schema.empty() ? find_schema(session, deadline) : m_settings.schema;
  }
  try {
    return session.query(replace_all(statement, "@", identifier(m_schema)), parameters, deadline);
  } catch (const SqlError& error) {
    if (state.empty() || error.state() != state) {
      throw;
    }
    return std::nullopt;
  }
} catch (...) {
  disconnect();
  throw;
}

// A server process keeps its socket open until it has exited.
void Database::make_room(const Deadline& deadline) {
  const os::Fd socket(m_session ? fcntl(m_session->socket(), F_DUPFD_CLOEXEC, 0) : -1);
  disconnect();
  if (socket) {
    os::wait_for(socket.get(), POLLRDHUP, deadline.within(250ms));
  }
}

// 0.1 made its tables wherever the search path led.
std::string Database::find_schema(Session& session, const Deadline& deadline) const {
  // One that the URL sets says where the lock is, and must say the same to both versions.
  if (const auto options = m_settings.keywords.find("options");
      options != m_settings.keywords.end() && cut(to_lower(options->second), "search_path").after) {
    if (std::string name = session.query(sql::k_schema_on_path, {}, deadline).at(0).at(0);
        !name.empty()) {
      return name;
    }
  }
  Strings names = schemas_with_tables(session, m_takes_locks, deadline);
  if (names.empty() && m_takes_locks) {
    require_lock(session.query(sql::k_keep_older_out, {}, deadline).at(0).at(0));
    names = schemas_with_tables(session, false, deadline);
  }
  // A set that has been made since is no reason to stop a job.
  if (std::ranges::contains(names, m_schema)) {
    return m_schema;
  }
  if (names.size() > 1) {
    std::ranges::transform(names, names.begin(), quote);
    throw Error(Fault::unsuitable,
                cat("the database has dlock's tables in several schemas, which share no lock: ",
                    join(names, ", "),
                    "; drop all but one, or add ?schema=NAME to the URL, naming the one on the "
                    "search path of any dlock 0.1"));
  }
  return names.empty() ? "dlock" : names.front();
}

} // namespace dlock::postgres
