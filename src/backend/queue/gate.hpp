#pragma once

#include "os/deadline.hpp"
#include "os/descriptor.hpp"

namespace dlock::queue {

// Lets only a few of this host's runs at a time through to one lock on one server. A crowd that
// came at once would take every connection, and the first job would find none for itself.
//
// The place is kept while the descriptor is open. Any user can take places, so after a minute or
// two, and at the deadline, the caller goes on without one.
os::Fd pass_gate(const std::string& server, const std::string& key, const Deadline& deadline);

} // namespace dlock::queue
