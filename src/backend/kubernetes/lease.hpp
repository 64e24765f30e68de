#pragma once

#include "backend/queue/storage.hpp"
#include "backend/web/json.hpp"
#include "backend/web/server_clock.hpp"

namespace dlock::kubernetes {

// A key that Kubernetes takes for a name is its Lease's name, as another program would write it.
std::string lease_name(const std::string& key);

// Every Lease that dlock has made is in one of these, so that a sweep can pick a part at random.
constexpr int k_parts = 16;
std::string selector_of_part(int part);

// The API server's clock, as far as it is known.
struct Time {
  web::ServerClock::Bounds bounds;
  web::ServerClock::Time guess;
};

// One Lease, whose annotations hold a name's record and all its tickets. Pure.
//
// Nothing expires on the server. A ticket's end is written by the latest that the server's clock
// can be, and judged by the earliest, so no host's own clock has a say.
class Lease {
public:
  // `object` is null where there is none. Throws if it is another key's, or of a later format.
  Lease(std::string key, web::Json object);
  // Nothing if it is not where dlock would look for that key.
  static std::optional<std::string> key_of(const web::Json& object);

  const web::Json& object() const { return m_object; }
  const std::string& record() const { return m_record; }
  std::string version() const;
  std::string uid() const;
  // Versions are not to be compared, except for equality.
  bool is_as_new_as(const Lease& other) const { return m_serial >= other.m_serial; }

  // Leaves out what has expired, which the next write then removes.
  queue::Snapshot snapshot(const Time& time, bool for_display = false);

  // How often the owner's ticket has been woken. Nothing if it has none.
  std::optional<int64_t> calls_to(const std::string& owner);

  // Gives the claim a ticket, or more time for the one it has. Throws if there is no room.
  void enter(const Claim& claim, const Time& time);
  bool extend(const Claim& claim, const Time& time);
  // Returns whether the stored Lease would change.
  bool apply(const queue::Change& change, const Time& time);

  web::Json blank_object() const;
  void rest_on(web::Json blank) { m_object = std::move(blank); }
  web::Json next_object(const Time& time);

private:
  struct Entry {
    queue::Ticket ticket;
    StoreTime expires;
    bool holds = false;
    int64_t calls = 0;
    bool is_stored = true;

    std::string encode() const;
    size_t future_size() const;
  };

  Entry* entry_of(const std::string& owner);
  void drop_expired(const Time& time, Duration grace = 0ms);
  void hurry_those_in_turn(const Time& time);
  std::string show_holders(web::Json& spec, const Time& time);

  std::string m_key;
  web::Json m_object;
  std::string m_record;
  int64_t m_serial = 0; // rises with each of dlock's writes
  std::vector<Entry> m_entries;
  std::optional<Entry> m_stranger; // another program that holds the Lease
  bool m_is_unsaved = false;
};

} // namespace dlock::kubernetes
