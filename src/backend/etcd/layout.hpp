#pragma once

#include "backend/etcd/gateway.hpp"
#include "backend/queue/storage.hpp"

// Where a name lies among etcd's keys, and the transactions that read and change it. Pure.
//
// ROOT/KEY/ID is a ticket, as for `etcdctl lock`: it lives under a lease, and the oldest goes
// first. ROOT/.dlock/KEY is the record.
namespace dlock::etcd {

// A transaction has at most 128 steps, nested ones included, unless etcd is told otherwise.
constexpr size_t k_most_steps = 100;

// The Error of a name under which another program keeps its data.
class NoLock : public Error {
public:
  explicit NoLock(const std::string& cause)
      : Error(Fault::unsuitable, cause + "; choose another name or prefix") {}
};

// One key under a name.
struct Entry {
  std::string key;
  int64_t created = 0;
  int64_t modified = 0;
  int64_t lease = 0;
  // None where the key only keeps a place, for the runs that were nested in the one that made it.
  std::optional<queue::Ticket> ticket;
};

struct Reading {
  int64_t revision = 0;
  std::string record;
  int64_t version = 0;
  std::vector<Entry> entries;
  std::string other_key; // one under the name that is no ticket
  // The holder that relies on it although it is old, and whose ticket must still be there.
  std::optional<std::string> recalled_by;

  // Only before a claim is made: a key that comes later is no reason to stop a job.
  void refuse_other_data() const;
  const Entry* entry_of(const std::string& owner) const;
  queue::Snapshot snapshot(web::ServerClock::Time time) const;
};

class Layout {
public:
  // `root` is empty, or ends with a slash.
  explicit Layout(std::string root) : m_root(std::move(root)) {}

  const std::string& root() const { return m_root; }
  std::string records() const { return m_root + ".dlock/"; }
  // Throws for a key that would lie among the records.
  std::string tickets(const std::string& key) const;
  std::string ticket(const std::string& key, int64_t lease) const;
  // The name under which a key may be a ticket, by its shape.
  std::optional<std::string> name_of_ticket(const std::string& key) const;

  // The two ranges that make a Reading, the record's first.
  std::array<Json, 2> ranges(const std::string& key) const;
  Reading reading(const std::string& key, const Json& record, const Json& tickets,
                  int64_t revision) const;

  // The steps that must happen together come first. `lease` is for the promoted ticket.
  struct Writes {
    Json conditions = Json::array();
    std::vector<Json> steps;
  };
  Writes writes(const std::string& key, const Reading& base, const queue::Change& change,
                int64_t lease) const;

private:
  std::string m_root;
};

// Conditions and steps of a transaction. A revision of 0 means that no such key exists.
Json was_created_at(const Range& range, int64_t revision);
Json was_modified_at(const std::string& key, int64_t revision);
Json get(Json range);
Json put(const std::string& key, std::string_view value, int64_t lease = 0);
Json remove(const std::string& key);
Json only_if(Json conditions, Json steps);
// The answer to the get() at that place.
const Json& got(const Json& reply, size_t index);

} // namespace dlock::etcd
