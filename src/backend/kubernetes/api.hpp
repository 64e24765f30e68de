#pragma once

#include "backend/kubernetes/settings.hpp"

namespace dlock::kubernetes {

using web::Json;

bool is_lease(const Json& object);

// The Leases of one namespace. A failure that is not named here is thrown.
class Api {
public:
  explicit Api(Settings settings)
      : m_client(std::move(settings.site)), m_space(std::move(settings.space)),
        m_token(std::move(settings.token)), m_has_found_namespace(settings.is_pods_own) {}

  const web::Client& client() const { return m_client; }
  const std::string& space() const { return m_space; }

  // Null if there is none.
  Json get(const std::string& name, const Deadline& deadline);
  // These return what was stored, or null if another client came first.
  Json create(const Json& lease, const Deadline& deadline);
  Json update(const Json& lease, const Deadline& deadline);
  // False if it has changed since, or is gone.
  bool remove(const Json& lease, const Deadline& deadline);

  // `patience` gives the deadline of each page.
  void list(const std::string& labels, const std::function<Deadline()>& patience,
            const std::function<void(Json lease)>& visit);

  // Its first line tells of the Lease as it is, if there is one.
  net::HttpConnection watch(const std::string& name, const Deadline& deadline);

  // To a reader, a namespace that does not exist looks empty.
  void require_namespace(const Deadline& deadline);

  bool allows(std::string_view verb, const Deadline& deadline);
  std::string version(const Deadline& deadline);

private:
  std::string path(const std::string& name = "") const;
  web::Answer send(std::string_view verb, net::HttpRequest request, const Deadline& deadline,
                   std::initializer_list<std::string_view> expected_reasons = {});
  bool is_ready(const net::HttpRequest& denied, const Deadline& deadline);
  Json lease_in(web::Answer answer) const;
  Error refusal(std::string_view verb, const web::Answer& answer) const;

  web::Client m_client;
  std::string m_space;
  Secret m_token;
  Instant m_quiet_until = Instant::min(); // as the server has asked
  Instant m_no_watch_until = Instant::min();
  bool m_has_found_namespace;
};

} // namespace dlock::kubernetes
