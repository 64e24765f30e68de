#pragma once

#include "backend/queue/storage.hpp"

// The names of nodes. A ticket's name holds all that admission needs, so one listing reads a queue.
namespace dlock::zookeeper {

// A key as one node's name. What ZooKeeper allows in a name stays as it is, as Curator would write
// it.
std::string node_name(const std::string& key);

// HEX-TYPE-FLAG-lock-, to which the sequence number is added. Curator orders the children of a lock
// by what follows "lock-". FLAG is "n" where the node's data names ancestors, and otherwise "s";
// a time after it is when a persistent ticket expires.
std::string ticket_prefix(const Claim& claim, std::optional<StoreTime> expires = std::nullopt);
std::string ticket_name(const std::string& prefix, int64_t position);

struct TicketName {
  queue::Ticket ticket;
  bool has_ancestors = false;
  std::optional<StoreTime> expires;
};

// Nothing if no lock recipe would have made that name.
std::optional<TicketName> parse_ticket_name(const std::string& name);

} // namespace dlock::zookeeper
