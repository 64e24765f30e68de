#include "backend/postgres/settings.hpp"

#include "backend/postgres/libpq.hpp"
#include "net/url.hpp"
#include "os/files.hpp"
#include "os/host.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <utility>

namespace dlock::postgres {

namespace {

// The variables that say who we are and whom we trust, by how their names start.
constexpr auto k_heeded_variables = std::to_array<std::string_view>(
    {"PGUSER", "PGPASS", "PGSSL", "PGREQUIRE", "PGCHANNELBINDING", "PGGSS", "PGKRB"});

// They tune the pool of another client.
constexpr auto k_harmless_parameters =
    std::to_array<std::string_view>({"pgbouncer", "connection_limit", "pool_timeout",
                                     "socket_timeout", "statement_cache_size", "pool_max_conns"});

// Returns the URL without the parameters that libpq does not know, and the schema.
std::pair<std::string, std::string> take_out_schema(std::string_view url) {
  constexpr size_t k_longest_name = 63;
  // As for libpq, the credentials end at the first '@' that no '/' precedes.
  const size_t authority = std::min(url.find("://"), url.size() - 3) + 3;
  const size_t mark = url.find_first_of("@/", authority);
  const size_t query =
      url.find('?', mark != std::string_view::npos && url[mark] == '@' ? mark : authority);
  if (query == std::string_view::npos) {
    return {std::string(url), ""};
  }
  Strings kept;
  std::string schema;
  for (const std::string_view item : split(url.substr(query + 1), '&')) {
    const auto [name, value] = cut(item, "=");
    const std::string lower = to_lower(name);
    if (lower == "schema" || lower == "currentschema") {
      const bool is_second = !schema.empty();
      schema = percent_decode(value.value_or("")).value_or("");
      if (is_second || schema.empty() || schema.size() > k_longest_name ||
          printable(schema) != schema) {
        throw bad_url(cat("schema= needs one name of 1 to ", k_longest_name, " bytes"));
      }
    } else if (!std::ranges::contains(k_harmless_parameters, lower)) {
      kept.emplace_back(item);
    }
  }
  return {cat(url.substr(0, query), kept.empty() ? "" : "?", join(kept, "&")), schema};
}

// libpq would fill the gaps from the environment and the user's name, which differ between jobs.
void require_place(Keywords& keywords) {
  const auto has_gap = [](const std::string& list) {
    return std::ranges::contains(split(list, ','), std::string_view());
  };
  if (!keywords["service"].empty()) {
    throw bad_url(
        "a service file can differ between users; write its host, port and database into the URL");
  }
  if ((has_gap(keywords["host"]) && has_gap(keywords["hostaddr"])) || keywords["dbname"].empty()) {
    throw bad_url("it must name the host and the database; write postgres://HOST/DATABASE, or "
                  "postgres:///DATABASE?host=/var/run/postgresql");
  }
  const std::string port = os::environment_variable("PGPORT").value_or("");
  if (has_gap(keywords["port"]) && !port.empty() && port != "5432") {
    throw bad_url(
        "it names no port, and PGPORT is the job's alone; write postgres://HOST:PORT/DATABASE");
  }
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
  struct stat status{};
  return stat(path.c_str(), &status) == 0 &&
         (!S_ISREG(status.st_mode) || (status.st_mode & (S_IRWXG | S_IRWXO)) != 0);
}

} // namespace

Settings Settings::read(const StoreOptions& options) {
  const auto [url, schema] = take_out_schema(options.url);
  const auto [scheme, rest] = cut(url, "://");
  char* problem = nullptr;
  const std::unique_ptr<PQconninfoOption, void (*)(PQconninfoOption*)> parsed(
      pq().PQconninfoParse(cat(to_lower(scheme), "://", rest.value_or("")).c_str(), &problem),
      pq().PQconninfoFree);
  if (!parsed) {
    const std::string text = problem != nullptr ? problem : "";
    pq().PQfreemem(problem);
    // What is in quotes may be any part of the URL, unless it is a parameter's name.
    const auto name = cut(text, "invalid URI query parameter: \"").after;
    throw name ? bad_url(cat(parameter_in_words(to_lower(cut(*name, "\"").before), true),
                             " means nothing to libpq; remove it"))
               : bad_url(cat("libpq says: ", trim(cut(cut(text, "\"").before, ":").before)));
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
  require_place(keywords);
  const Secret password = [options, own = std::exchange(keywords["password"], "")] {
    return options.choose_password(own.empty() ? std::nullopt : std::optional(own)).value_or("");
  };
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
  if (keywords.contains("host") && keywords["host"].contains(',')) {
    keywords.insert({"target_session_attrs", "read-write"});
  }
  // Of the option and the URL, the stricter counts.
  constexpr auto k_modes = std::to_array<std::string_view>({"require", "verify-ca", "verify-full"});
  std::string& mode = keywords["sslmode"];
  if (tls.verify) {
    const auto* const wanted = &k_modes.at(static_cast<size_t>(*tls.verify));
    mode = std::find(wanted, k_modes.end(), mode) != k_modes.end() ? mode : std::string(*wanted);
  } else if (mode.empty() && !tls.ca.empty()) {
    mode = k_modes.back();
  }
  if (tls.verify == net::Verify::none && mode == "require") {
    keywords["sslrootcert"] = "/dev/null/none"; // libpq verifies with any that it finds
  }
  const bool is_unverified =
      mode == "require" && (tls.verify == net::Verify::none || keywords["sslrootcert"].empty());
  return {keywords, schema, password, is_unverified};
}

std::string server_of(Keywords keywords) {
  return cat(keywords[keywords.contains("host") ? "host" : "hostaddr"],
             keywords.contains("port") ? ":" + keywords["port"] : "");
}

void forget_jobs_variables() {
  Strings unwanted;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view name = cut(*entry, "=").before;
    const auto is_heeded = [name](std::string_view start) { return name.starts_with(start); };
    if (name.starts_with("PG") && std::ranges::none_of(k_heeded_variables, is_heeded)) {
      unwanted.emplace_back(name);
    }
  }
  for (const std::string& name : unwanted) {
    unsetenv(name.c_str());
  }
}

} // namespace dlock::postgres
