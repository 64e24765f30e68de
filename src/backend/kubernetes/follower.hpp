#pragma once

#include "backend/kubernetes/api.hpp"
#include "backend/kubernetes/lease.hpp"

namespace dlock::kubernetes {

// The latest that is known of one Lease, from requests and from a watch.
class Follower {
public:
  Follower(Api& api, const std::string& key) : m_api(api), m_key(key), m_lease(key, {}) {}

  Lease& lease() { return m_lease; }

  // Asks the server, unless the watch has just vouched for what is known.
  Lease& refresh(const Deadline& deadline);

  // False if another client came first.
  bool save(Lease changed, const Time& time, const Deadline& deadline);
  // Whether a write may still be on its way, which only another write can stop.
  bool is_in_doubt() const { return m_is_in_doubt; }

  // Starts the watch if need be, and returns its descriptor.
  int listen(const Deadline& deadline);
  // Takes in what has come. False if the Lease has gone. Throws if the watch has.
  bool catch_up();
  // At the end of a wait.
  void vouch();

private:
  void adopt(Json object);

  Api& m_api;
  std::string m_key;
  Lease m_lease;
  bool m_is_in_doubt = false;
  std::optional<net::HttpConnection> m_watch;
  std::string m_watched_version; // the last that it told of
  Instant m_in_step_at;          // when it last said anything, or had nothing to say
  Instant m_confirmed_at;
  Instant m_vouched_at = Instant::min();
};

} // namespace dlock::kubernetes
