#pragma once

#include "backend/queue/record.hpp"
#include "lock/backend.hpp"

#include <map>

// Stores that keep, for each name, an ordered list of live claims and one small record. The rules
// are written once, here; a Storage supplies only storage, liveness and wake-up.
namespace dlock::queue {

// A live claim, whether it waits or holds.
struct Ticket {
  Claimant who;         // where reading is costly, only what admission needs unless asked for all
  int64_t position = 0; // rises with arrival
  std::optional<Duration> left;
  std::string name;          // the storage's own
  bool is_unguarded = false; // where the storage knows that by itself
};

struct Snapshot {
  std::chrono::sys_time<std::chrono::microseconds> time;
  std::string record;
  int64_t version = 0;         // 0 for no record
  std::vector<Ticket> tickets; // by position, and not older than the record
  bool is_unsaved = false;     // enter() has left its writing to the next commit
};

// What happens together, and only if the record is still that of the snapshot.
struct Change {
  // Turns the claim's ticket into a holder's. The change fails if that ticket is gone.
  struct Promotion {
    const Claim* claim;
    const Ticket* ticket;
    int64_t position; // its own, or that of the run around it
  };

  std::optional<std::string> record; // empty text deletes it; without one, nothing is compared
  bool durable = false;              // it must survive a power cut
  std::optional<Promotion> promotion;
  Strings removed; // owners whose tickets go
  Strings woken;
};

using Watched = std::map<std::string, std::vector<Ticket>>; // by key

constexpr size_t k_sweep_size = 128;

// The calls behave as Backend's do, as to deadlines, errors and repeats.
class Storage {
public:
  // A snapshot for display has all, but is never committed against.
  enum class Detail { admission, all, display };

  virtual ~Storage() = default;

  virtual void before_fork() {}

  // The server that the next call must connect to, if that is one with room for few clients.
  virtual std::string scarce_server() { return ""; }

  // Whether a waiter at that place will be woken. If not, the storage has given up its connection.
  virtual bool keeps_watch(int64_t /*place*/, const Deadline& /*deadline*/) { return true; }

  // A ticket that is missing from a snapshot is dead for good.
  virtual Snapshot read(const std::string& key, Detail detail, const Deadline& deadline) = 0;

  // Sees to it that the claim has a ticket, then reads. A waiter's ticket may die unless this is
  // called again within `patience`.
  virtual Snapshot enter(const Claim& claim, Duration patience, const Deadline& deadline) = 0;

  // In place of enter(), soon after it.
  virtual Snapshot look_again(const Claim& claim, const Deadline& deadline) {
    return read(claim.key, Detail::admission, deadline);
  }

  // What is known of a holder's name without asking, while its lease lasts. A commit against it
  // fails if the record has changed since, or the claim's ticket is gone. Only where every waiter
  // notices by itself that the tickets it watches have gone, since those who came later are not
  // woken.
  virtual std::optional<Snapshot> recall(const Claim& /*claim*/) { return std::nullopt; }

  // False if the snapshot is out of date.
  virtual bool commit(const std::string& key, const Snapshot& base, const Change& change,
                      const Deadline& deadline) = 0;

  // Keeps a holder's ticket alive. False if it is gone.
  virtual bool extend(const Claim& claim, const Deadline& deadline) = 0;

  // How long the last promotion or extension can be relied on.
  virtual Duration validity(const Claim& claim) const { return claim.lease; }

  // Returns when one of the claims is woken, or one of the `watched` tickets may have died.
  // Never throws an Error.
  virtual void await(std::span<const Claim> claims, const Watched& watched,
                     const Deadline& deadline) = 0;

  // Shows, once each and for display, every wanted key that the query may cover. Past runs may be
  // left out. `patience` bounds each request.
  using Visitor = std::function<void(const std::string& key, Snapshot)>;
  virtual void survey(const ListQuery& query, Duration patience, const Visitor& visit) = 0;

  // Looks at about k_sweep_size keys, chosen at random, and removes those that are obsolete and
  // have not changed since. Returns how many.
  using Judge = std::function<bool(const std::string& key, Snapshot)>;
  virtual size_t sweep(const Judge& is_obsolete, const Deadline& deadline) = 0;

  virtual std::vector<Finding> diagnose(const Claim& trial, const Deadline& deadline) = 0;

protected:
  // For a storage that can only name its keys, and read them one by one.
  size_t sweep_among(const Strings& keys, const Judge& is_obsolete, const Deadline& deadline);
};

std::unique_ptr<Backend> make_backend(std::unique_ptr<Storage> storage);

} // namespace dlock::queue
