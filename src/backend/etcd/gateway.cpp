#include "backend/etcd/gateway.hpp"

#include <boost/beast/core/detail/base64.hpp>

namespace dlock::etcd {

using web::member;
using web::number_in;
using web::text_in;
namespace base64 = boost::beast::detail::base64;

namespace {

struct KnownRefusal {
  std::string_view text;
  Fault fault;
  std::string_view meaning;
};

constexpr std::array k_known_refusals{
    KnownRefusal{"authentication failed", Fault::denied,
                 "refuses the user name or password; check them"},
    KnownRefusal{"user name is empty", Fault::denied,
                 "wants a login; put USER@ before the host, and give --password-file"},
    KnownRefusal{"permission denied", Fault::denied,
                 "denies this user the keys; grant readwrite on the prefix /ROOT/, or without a "
                 "root on the lock prefix and .dlock/"},
    KnownRefusal{"too many requests", Fault::not_ready,
                 "has too many requests to apply; try again"},
    KnownRefusal{"requested lease not found", Fault::transient,
                 "let a lease run out before it was used; choose a longer --lease"},
    KnownRefusal{"no leader", Fault::not_ready,
                 "has no leader; see that most of its members are up, and reach each other"},
    KnownRefusal{"not supported for learner", Fault::transient,
                 "is a learner; name the voting members"},
};

// gRPC's codes for cancelled, unknown, too late, aborted, internal and unavailable.
constexpr std::array<int64_t, 6> k_passing_codes{1, 2, 4, 10, 13, 14};

// A streaming method wraps it in "error". 3.4 repeats the message there for the others.
const Json& status_in(const Json& reply) {
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): callers keep the reply
  return member(reply, "error").is_object() ? member(reply, "error") : reply;
}

bool says(const Json& reply, std::string_view text) {
  return cut(text_in(status_in(reply), "message"), text).after.has_value();
}

int64_t term_of(const Json& reply) {
  return number_in(member(reply, "header"), "raft_term");
}

net::HttpRequest post(std::string_view method, const Json& request) {
  // A member that is cut off from the leader then refuses at once, and ends its watches.
  return {"POST", cat("/v3/", method), web::dump(request), {{"Grpc-Metadata-hasleader", "true"}}};
}

} // namespace

Range Range::under(const std::string& prefix) {
  std::string end = prefix.substr(0, prefix.find_last_not_of('\xff') + 1);
  if (!end.empty()) {
    end.back() = static_cast<char>(static_cast<unsigned char>(end.back()) + 1);
  }
  const std::string zero(1, '\0'); // the first key, and as an end none
  return {prefix.empty() ? zero : prefix, end.empty() ? zero : end};
}

Json Range::as_json() const {
  Json range{{"key", to_base64(key)}};
  if (!end.empty()) {
    range["range_end"] = to_base64(end);
  }
  return range;
}

std::string to_base64(std::string_view bytes) {
  std::string text(base64::encoded_size(bytes.size()), '\0');
  text.resize(base64::encode(text.data(), bytes.data(), bytes.size()));
  return text;
}

std::string bytes_in(const Json& object, const char* name) {
  const std::string text = text_in(object, name);
  std::string bytes(text.size(), '\0');
  bytes.resize(base64::decode(bytes.data(), text.data(), text.size()).first);
  return bytes;
}

int64_t revision_of(const Json& reply) {
  return number_in(member(reply, "header"), "revision");
}

Json Gateway::call(std::string_view method, const Json& request, const Deadline& deadline) {
  return result_of(send(method, request, deadline, false));
}

Lease Gateway::grant(Duration span, const Deadline& deadline) {
  const Instant sent = now();
  const Json reply = call(
      "lease/grant", {{"TTL", std::chrono::ceil<std::chrono::seconds>(span).count()}}, deadline);
  if (number_in(reply, "ID") == 0 || number_in(reply, "TTL") <= 0) {
    throw m_client.error(Fault::transient, "grants no lease; see its log");
  }
  return {number_in(reply, "ID"), std::min<int64_t>(number_in(reply, "TTL"), INT32_MAX) * 1s, sent};
}

std::optional<Lease> Gateway::keep_alive(int64_t id, const Deadline& deadline) {
  const Instant sent = now();
  const Json reply = call("lease/keepalive", {{"ID", cat(id)}}, deadline);
  // No quorum vouches for this answer, and a leader that was deposed gives it for a while yet.
  if (term_of(reply) < m_term) {
    const Error error = m_client.error(Fault::transient, "has missed an election; try again");
    m_term = 0; // the caller reads anew, and a cluster that was restored counts anew
    m_client.move_on();
    throw Error(error);
  }
  const int64_t seconds = std::min<int64_t>(number_in(reply, "TTL"), INT32_MAX);
  return seconds > 0 ? std::optional(Lease{id, seconds * 1s, sent}) : std::nullopt;
}

// From now on: a watch from an earlier revision would wait up to 100 ms for its events.
Watch Gateway::watch(const Range& range, bool only_deletions, const Deadline& deadline) {
  Json request = range.as_json();
  if (only_deletions) {
    request["filters"] = Json::array({"NOPUT"});
  }
  web::Answer answer = send("watch", {{"create_request", request}}, deadline, true);
  if (!answer.watch) {
    result_of(std::move(answer));
    throw m_client.error(Fault::transient, "starts no watch; see its log");
  }
  Strings lines;
  while ((lines = answer.watch->take_lines()).empty()) {
    if (!os::wait_for(answer.watch->fd(), POLLIN, deadline)) {
      throw m_client.error(Fault::transient,
                           "starts no watch in time; see what buffers its answers");
    }
  }
  const Json created = result_of({{.status = 200}, web::parse(lines.front())});
  if (member(created, "canceled") == true) {
    throw_refusal({{"message", text_in(created, "cancel_reason")}});
  }
  lines.erase(lines.begin());
  return {std::move(*answer.watch), revision_of(created), std::move(lines)};
}

web::Answer Gateway::send(std::string_view method, const Json& request, const Deadline& deadline,
                          bool subscribes) {
  for (bool is_fresh = !m_token;; is_fresh = true) {
    if (m_login && !m_token) {
      log_in(deadline);
    }
    net::HttpRequest http = post(method, request);
    if (m_token && !m_token->empty()) {
      http.headers["Authorization"] = *m_token;
    }
    web::Answer answer = m_client.call(std::move(http), deadline, subscribes);
    if (!m_login || !(says(answer.json, "invalid auth token") ||
                      says(answer.json, "revision of auth store is old") ||
                      says(answer.json, "revision in header is old") ||
                      says(answer.json, "user name is empty"))) {
      return answer;
    }
    m_token.reset();
    if (is_fresh) {
      throw m_client.error(Fault::transient,
                           "rejects the token that it has just given; raise its --auth-token-ttl");
    }
  }
}

void Gateway::log_in(const Deadline& deadline) {
  web::Answer answer = m_client.call(
      post("auth/authenticate", {{"name", m_login->user}, {"password", m_login->password()}}),
      deadline);
  m_token = says(answer.json, "authentication is not enabled")
                ? ""
                : text_in(result_of(std::move(answer)), "token");
}

Json Gateway::result_of(web::Answer answer) {
  Json& reply = answer.json.contains("result") ? answer.json["result"] : answer.json;
  if (answer.response.status == 200 && reply.contains("header")) {
    m_term = std::max(m_term, term_of(reply));
    return std::move(reply);
  }
  if (answer.response.status == 404 && !says(reply, "etcdserver")) {
    throw m_client.error(Fault::unsuitable,
                         "has no JSON gateway under /v3; use etcd 3.4 or later, on its port for "
                         "clients, with enable-grpc-gateway");
  }
  if (cut(answer.response.body, "CommonName of client").after) {
    throw m_client.error(Fault::denied,
                         "has users, and so its gateway refuses a client certificate that has a "
                         "CommonName; use one without, and log in with a password");
  }
  if (status_in(reply).contains("message")) {
    throw_refusal(status_in(reply));
  }
  const Error error = m_client.stray_answer(answer.response);
  m_client.move_on();
  throw Error(error);
}

void Gateway::throw_refusal(const Json& status) {
  if (says(status, "database space exceeded")) {
    throw Full(m_client.error(Fault::unavailable, "has used up its quota; compact and defragment "
                                                  "it, and run etcdctl alarm disarm"));
  }
  const auto* const known = std::ranges::find_if(
      k_known_refusals, [&status](const KnownRefusal& row) { return says(status, row.text); });
  const int64_t code = std::max(number_in(status, "code"), number_in(status, "grpc_code"));
  const bool passes = std::ranges::contains(k_passing_codes, code);
  const Error error =
      known != k_known_refusals.end()
          ? m_client.error(known->fault, std::string(known->meaning))
          : m_client.error(passes ? Fault::transient : Fault::unsuitable,
                           cat("answers: ", fit(printable(text_in(status, "message")), 200), "; ",
                               passes ? k_outage_cure : "see its log"));
  if (error.is_outage()) {
    m_client.move_on();
  }
  throw Error(error);
}

} // namespace dlock::etcd
