#include "backend/kubernetes/follower.hpp"

#include <utility>

namespace dlock::kubernetes {

namespace {

constexpr Duration k_time_to_act = 100ms; // on what a wait has ended with
// For a watch to tell of a version that a request has shown. A broken one is silent.
constexpr Duration k_longest_lag = 2s;
// It is just as silent while nothing changes. A little over the default lease's renewals.
constexpr Duration k_longest_silence = 6s;

} // namespace

Lease& Follower::refresh(const Deadline& deadline) {
  if (std::exchange(m_vouched_at, Instant::min()) + k_time_to_act < now()) {
    adopt(m_api.get(lease_name(m_key), deadline));
  }
  return m_lease;
}

bool Follower::save(Lease changed, const Time& time, const Deadline& deadline) {
  m_vouched_at = Instant::min();
  // Made empty, so that no job starts for an account that could not renew or release.
  if (changed.object().is_null()) {
    Json made = m_api.create(changed.blank_object(), deadline);
    if (made.is_null()) {
      return false;
    }
    changed.rest_on(std::move(made));
  }
  const bool was_in_doubt = std::exchange(m_is_in_doubt, true);
  Json stored = m_api.update(changed.next_object(time), deadline);
  m_is_in_doubt = was_in_doubt && stored.is_null();
  if (stored.is_null()) {
    return false;
  }
  adopt(std::move(stored));
  return true;
}

int Follower::listen(const Deadline& deadline) {
  const bool is_silent =
      m_watched_version != m_lease.version() && now() > m_in_step_at + k_longest_lag;
  if (!m_watch || is_silent || m_watch->address() != m_api.client().address()) {
    m_watch.reset();
    m_watched_version.clear();
    m_watch = m_api.watch(lease_name(m_key), deadline);
    m_in_step_at = now();
  }
  return m_watch->fd();
}

bool Follower::catch_up() try {
  std::string last; // each has the whole Lease
  for (Strings lines; m_watch && !(lines = m_watch->take_lines()).empty();) {
    last = std::move(lines.back());
  }
  if (last.empty()) {
    return true;
  }
  m_in_step_at = now();
  m_vouched_at = Instant::min();
  m_watched_version.clear();
  Json event = web::parse(last);
  const std::string type = web::text_in(event, "type");
  if (type == "DELETED") {
    return false;
  }
  if ((type != "ADDED" && type != "MODIFIED") || !is_lease(web::member(event, "object"))) {
    throw Error(Fault::transient, "the server has ended a watch: " + fit(printable(last), 300));
  }
  Lease told(m_key, std::move(event["object"]));
  m_watched_version = told.version();
  if (told.uid() != m_lease.uid()) {
    return false;
  }
  if (told.is_as_new_as(m_lease)) {
    m_lease = std::move(told);
    m_confirmed_at = now();
  }
  return true;
} catch (const Error&) {
  m_watch.reset();
  m_vouched_at = Instant::min();
  throw;
}

void Follower::vouch() {
  if (m_watch && !m_watched_version.empty() && m_watched_version == m_lease.version()) {
    m_in_step_at = now();
    m_vouched_at = now() < m_confirmed_at + k_longest_silence ? now() : Instant::min();
  }
}

void Follower::adopt(Json object) {
  if (m_watched_version == m_lease.version()) {
    m_in_step_at = now();
  }
  m_lease = Lease(m_key, std::move(object));
  m_confirmed_at = now();
}

} // namespace dlock::kubernetes
