#include "backend/redis/client/parameters.hpp"

#include "base/choice.hpp"
#include "os/files.hpp"

namespace dlock::redis {

namespace {

using net::Verify;
using Value = const std::string&;

bool is_among(std::string_view words, std::string_view word) {
  return std::ranges::contains(split(words, ' '), word);
}

// The place of the first list that has the value. The text of the Error ends a sentence.
int pick(Value value, std::initializer_list<std::string_view> lists) {
  const auto* found = std::ranges::find_if(
      lists, [&](std::string_view list) { return is_among(list, plain_spelling(value)); });
  if (found == lists.end()) {
    Strings known;
    for (const std::string_view list : lists) {
      known.emplace_back(cut(list, " ").before);
    }
    throw Error(Fault::usage, "must be " + join(known, " or "));
  }
  return static_cast<int>(found - lists.begin());
}

bool is_true(Value value) {
  return pick(value, {"false 0 no off", "true 1 yes on"}) == 1;
}

// Of several that speak of it, the most lenient is the one that was put there for a purpose.
void verify(Parameters& parameters, Verify what) {
  parameters.tls.verify = std::min(parameters.tls.verify.value_or(what), what);
}

struct Known {
  std::string_view names; // without '-' and '_'
  void (*apply)(Parameters&, Value);
};

// clang-format off
constexpr auto k_known = std::to_array<Known>({
  {"db database defaultdatabase", [](Parameters& p, Value v) { p.database = v; }},
  {"user username", [](Parameters& p, Value v) { p.user = v; }},
  {"password", [](Parameters& p, Value v) { p.password = v; }},
  {"servicename sentinelmasterid mastername", [](Parameters& p, Value v) { p.master = v; }},
  {"family", [](Parameters& p, Value v) {
    p.family = std::array{AF_UNSPEC, AF_INET, AF_INET6}.at(static_cast<size_t>(pick(v, {"0", "4", "6"}))); }},
  {"ssl tls", [](Parameters& p, Value v) { p.uses_tls = is_true(v); }},
  {"sslcertreqs", [](Parameters& p, Value v) {
    verify(p, pick(v, {"none certnone", "required certrequired optional certoptional"}) == 0 ? Verify::none : Verify::full); }},
  {"verifypeer", [](Parameters& p, Value v) { verify(p, static_cast<Verify>(pick(v, {"none false", "ca", "full true"}))); }},
  {"skipverify", [](Parameters& p, Value v) { verify(p, is_true(v) ? Verify::none : Verify::full); }},
  {"sslcheckhostname", [](Parameters& p, Value v) { verify(p, is_true(v) ? Verify::full : Verify::chain); }},
  {"sslcacerts", [](Parameters& p, Value v) { p.tls.ca = os::absolute_path(v); }},
  {"sslcertfile", [](Parameters& p, Value v) { p.tls.certificate = os::absolute_path(v); }},
  {"sslkeyfile", [](Parameters& p, Value v) { p.tls.key = os::absolute_path(v); }},
  {"sslhost", [](Parameters& p, Value v) { p.tls.server_name = v; }},
});
// clang-format on

// They tune the other client's pool, timers and decoding.
constexpr std::string_view k_harmless =
    "abortconnect allowadmin asynctimeout clientname configcheckseconds connectretry "
    "connecttimeout "
    "connmaxidletime connmaxlifetime decoderesponses dialtimeout encoding encodingerrors "
    "healthcheckinterval idletimeout keepalive libname libraryname libraryversion libversion "
    "maxactiveconns maxconnections maxidleconns maxredirects maxretries maxretriesperrequest "
    "maxretrybackoff minidleconns minretrybackoff name poolfifo poolsize pooltimeout protocol "
    "readtimeout resolvedns responsetimeout retryontimeout socketconnecttimeout socketkeepalive "
    "sockettimeout sslprotocols synctimeout timeout version writetimeout";

} // namespace

Parameters Parameters::read(const Url& url) {
  Parameters parameters;
  for (const auto& [name, value] : url.query) {
    const std::string plain = plain_spelling(name);
    const auto* known = std::ranges::find_if(
        k_known, [&plain](const Known& row) { return is_among(row.names, plain); });
    try {
      if (known != k_known.end()) {
        known->apply(parameters, value);
      } else if (!is_among(k_harmless, plain)) {
        throw Error(Fault::usage,
                    is_among("prefix keyprefix namespace", plain)
                        ? "would move the lock; give --prefix instead"
                        : "means nothing to dlock; remove it, or see dlock-stores(7)");
      }
    } catch (const Error& error) {
      throw bad_url(cat(parameter_in_words(name, !value.empty()), " ", error.what()));
    }
  }
  return parameters;
}

} // namespace dlock::redis
