#pragma once

#include "backend/etcd/gateway.hpp"

namespace dlock::etcd {

struct Interest {
  Range range;
  bool only_deletions = false;
  int64_t known_until = 0; // a revision
};

// The open watches. Each takes a connection, because the gateway reads no further request on one
// once it has begun to answer.
class Watches {
public:
  explicit Watches(Gateway& gateway) : m_gateway(gateway) {}

  // Keeps just these open. Returns true when there may be news, and false at the deadline or, once
  // they are open, at `until`.
  bool await(const std::vector<Interest>& interests, const Deadline& deadline,
             Instant until = k_never);

private:
  Gateway& m_gateway;
  std::map<Range, Watch> m_open;
};

} // namespace dlock::etcd
