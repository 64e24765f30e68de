#include "backend/kubernetes/api.hpp"

#include "base/log.hpp"
#include "lock/retry.hpp"

namespace dlock::kubernetes {

using web::member;
using web::text_in;

namespace {

constexpr const char* k_group = "coordination.k8s.io";
constexpr std::string_view k_no_namespace = "has no namespace ";
constexpr int k_page_size = 500;
constexpr int k_too_many_requests = 429;

bool is_status(const Json& reply) {
  return text_in(reply, "kind") == "Status";
}

std::string name_of(const Json& lease) {
  return text_in(member(lease, "metadata"), "name");
}

// Not the 404 of a missing namespace, or of a server without Leases.
bool is_about_a_lease(const Json& status) {
  return text_in(member(status, "details"), "kind") == "leases";
}

} // namespace

bool is_lease(const Json& object) {
  const Json& metadata = member(object, "metadata");
  return text_in(object, "kind") == "Lease" && !text_in(metadata, "uid").empty() &&
         !text_in(metadata, "resourceVersion").empty();
}

Json Api::get(const std::string& name, const Deadline& deadline) {
  return lease_in(send("get", {"GET", path(name)}, deadline, {"NotFound"}));
}

Json Api::create(const Json& lease, const Deadline& deadline) {
  return lease_in(send("create", {"POST", path(), web::dump(lease)}, deadline, {"AlreadyExists"}));
}

// The uid in it keeps the server from making anew a Lease that has been deleted.
Json Api::update(const Json& lease, const Deadline& deadline) {
  return lease_in(send("update", {"PUT", path(name_of(lease)), web::dump(lease)}, deadline,
                       {"Conflict", "NotFound"}));
}

bool Api::remove(const Json& lease, const Deadline& deadline) {
  const Json& metadata = member(lease, "metadata");
  const Json options{{"preconditions",
                      {{"uid", text_in(metadata, "uid")},
                       {"resourceVersion", text_in(metadata, "resourceVersion")}}}};
  return send("delete", {"DELETE", path(name_of(lease)), web::dump(options)}, deadline,
              {"Conflict", "NotFound"})
             .response.status < 300;
}

void Api::list(const std::string& labels, const std::function<Deadline()>& patience,
               const std::function<void(Json lease)>& visit) {
  std::string next;
  do {
    const std::string target =
        cat(path(), "?limit=", k_page_size, "&labelSelector=", percent_encode(labels),
            "&continue=", percent_encode(next));
    web::Answer page = send("list", {"GET", target}, patience());
    if (text_in(page.json, "kind") != "LeaseList") {
      throw m_client.stray_answer(page.response);
    }
    next = text_in(member(page.json, "metadata"), "continue");
    for (Json& lease : page.json["items"]) {
      visit(std::move(lease));
    }
  } while (!next.empty());
}

// Without a resourceVersion, which may be too old to watch from however fresh its reading is.
net::HttpConnection Api::watch(const std::string& name, const Deadline& deadline) {
  web::Answer answer = send(
      "watch", {"GET", cat(path(), "?watch=true&fieldSelector=metadata.name%3D", name)}, deadline);
  if (!answer.watch) {
    throw m_client.stray_answer(answer.response);
  }
  return std::move(*answer.watch);
}

// By a creation that is not carried out, since the Role gives no right on namespaces.
void Api::require_namespace(const Deadline& deadline) {
  if (m_has_found_namespace) {
    return;
  }
  const Json trial{{"metadata", {{"name", "dlock"}}}};
  try {
    send("create", {"POST", path() + "?dryRun=All", web::dump(trial)}, deadline, {"AlreadyExists"});
  } catch (const Error& error) {
    if (error.is_outage() || cut(error.what(), k_no_namespace).after) {
      throw;
    }
  }
  m_has_found_namespace = true;
}

bool Api::allows(std::string_view verb, const Deadline& deadline) {
  const Json wish{
      {"namespace", m_space}, {"verb", verb}, {"group", k_group}, {"resource", "leases"}};
  const Json review{{"apiVersion", "authorization.k8s.io/v1"},
                    {"kind", "SelfSubjectAccessReview"},
                    {"spec", {{"resourceAttributes", wish}}}};
  const web::Answer answer = send(
      "", {"POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", web::dump(review)},
      deadline);
  return member(member(answer.json, "status"), "allowed") == true;
}

std::string Api::version(const Deadline& deadline) {
  return text_in(send("", {"GET", "/version"}, deadline).json, "gitVersion");
}

std::string Api::path(const std::string& name) const {
  return cat("/apis/", k_group, "/v1/namespaces/", m_space, "/leases", name.empty() ? "" : "/",
             name);
}

web::Answer Api::send(std::string_view verb, net::HttpRequest request, const Deadline& deadline,
                      std::initializer_list<std::string_view> expected_reasons) {
  // A server whose cache is cold turns watches away for half a minute, and serves renewals.
  const bool is_watch = verb == "watch";
  Instant& quiet_until = is_watch ? m_no_watch_until : m_quiet_until;
  while (true) {
    if (now() < quiet_until) {
      os::sleep_until(deadline.no_later_than(quiet_until));
      if (deadline.passed()) {
        throw m_client.error(Fault::not_ready, "is overloaded, and asks us to wait; try again, or "
                                               "give this account a FlowSchema");
      }
    }
    // For every request, since a connection outlasts a token.
    if (m_token) {
      request.headers["Authorization"] = "Bearer " + m_token();
    }
    web::Answer answer = m_client.call(request, deadline, is_watch);
    const net::HttpResponse& response = answer.response;
    const bool is_expected =
        is_status(answer.json) && is_about_a_lease(answer.json) &&
        std::ranges::contains(expected_reasons, text_in(answer.json, "reason"));
    if (response.status / 100 == 2 || is_expected) {
      return answer;
    }
    if (response.retry_after || response.status == k_too_many_requests) {
      const Duration pause = std::max<Duration>(response.retry_after.value_or(1s), 100ms);
      log::detail(cat("the server asks us to wait for ", format_duration(pause)));
      quiet_until = now() + pause + jittered(pause / 5);
    }
    // Any other request may have been applied, which only the caller can sort out.
    if (response.status != k_too_many_requests) {
      Error error = refusal(verb, answer);
      // A server that is starting denies everything, until it has read the roles.
      if (response.status == 403 && !is_ready(request, deadline)) {
        error = {Fault::not_ready, cat("not ready yet: ", error.what())};
      }
      if (error.is_outage() && !is_watch) {
        m_client.move_on(); // behind a balancer too, a new connection may find another server
      }
      throw Error(error);
    }
  }
}

bool Api::is_ready(const net::HttpRequest& denied, const Deadline& deadline) {
  const web::Answer answer = m_client.call({"GET", "/readyz", "", denied.headers}, deadline);
  return answer.response.status < 500 && answer.response.status != 403;
}

Json Api::lease_in(web::Answer answer) const {
  if (answer.response.status >= 300) {
    return {};
  }
  if (!is_lease(answer.json)) {
    throw m_client.stray_answer(answer.response);
  }
  return std::move(answer.json);
}

Error Api::refusal(std::string_view verb, const web::Answer& answer) const {
  const int status = answer.response.status;
  const std::string message = text_in(answer.json, "message");
  if (!is_status(answer.json)) {
    return m_client.stray_answer(answer.response);
  }
  if (status == 401 || (status == 403 && cut(message, "\"system:anonymous\"").after)) {
    return m_client.error(
        Fault::denied,
        m_token ? "does not accept the token; give it alone, from this cluster, and not expired"
                : "does not know who we are; give a token with --password-file, "
                  "or --tls-cert");
  }
  if (status == 403 && !verb.empty() && cut(message, cat(" cannot ", verb, " ")).after) {
    const std::string_view user = cut(cut(message, "User \"").after.value_or(""), "\"").before;
    return m_client.error(Fault::denied,
                          cat("does not let ", fit(printable(user), 150), " ", verb,
                              " Leases in the namespace ", m_space, "; add the verb ", verb,
                              " to its Role, as dlock-stores(7) shows"));
  }
  if (text_in(member(answer.json, "details"), "kind") == "namespaces" && status == 404) {
    return m_client.error(Fault::unsuitable,
                          cat(k_no_namespace, m_space, "; create it, or name another"));
  }
  // 410 is for a listing that has outlasted its snapshot.
  const bool passes = status >= 500 || status == 408 || status == 409 || status == 410;
  return m_client.error(passes ? Fault::transient : Fault::unsuitable,
                        cat("answers ", status, ": ", fit(printable(message), 300), "; ",
                            passes ? k_outage_cure : "ask who runs the cluster"));
}

} // namespace dlock::kubernetes
