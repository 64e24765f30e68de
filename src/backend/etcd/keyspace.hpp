#pragma once

#include "backend/etcd/layout.hpp"

namespace dlock::etcd {

// Reads names, one or many, and clears out old ones.
class Keyspace {
public:
  Keyspace(Gateway& gateway, const Layout& layout) : m_gateway(gateway), m_layout(layout) {}

  // `step`, if there is one, is taken first, in the same transaction.
  Reading read(const std::string& key, const Deadline& deadline, const Json& step = {});

  // With what is left of the holders' leases, which takes a request each.
  queue::Snapshot for_display(Reading reading, const Deadline& deadline);

  void survey(const ListQuery& query, Duration patience, const queue::Storage::Visitor& visit);
  size_t sweep(const queue::Storage::Judge& is_obsolete, const Deadline& deadline);

private:
  // The reply of a transaction with the step, and then the ranges of each key.
  Json read_ranges(std::span<const std::string> keys, const Deadline& deadline,
                   const Json& step = {});
  void show(std::span<const std::string> keys, Duration patience,
            const queue::Storage::Visitor& visit);
  void scan(Range range, bool only_keys, Duration patience,
            const std::function<void(const Json& item)>& visit);

  Gateway& m_gateway;
  const Layout& m_layout;
};

} // namespace dlock::etcd
