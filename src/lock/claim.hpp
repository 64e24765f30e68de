#pragma once

#include "base/duration.hpp"
#include "base/text.hpp"
#include "lock/lock_type.hpp"
#include "lock/tick.hpp"

namespace dlock {

constexpr size_t k_longest_key = 1024;
constexpr size_t k_most_names = 64;
constexpr size_t k_longest_note = 1000;
constexpr int k_most_permits = 65535;
constexpr Duration k_shortest_lease = 500ms;
constexpr Duration k_longest_lease = std::chrono::days(30);

// Whom a run displaces, of the older ones that gave the same or, if they wait, either.
enum class Supersede { no, waiting, running };

// One run's request for one key.
struct Claim {
  std::string key;
  std::string owner; // new for every run
  LockType type = k_lock_types.front();
  int permits = 0;
  Strings ancestors; // owners of the runs around this one, outermost first
  Duration lease = 30s;
  Duration min_hold{};
  Duration dedupe{};
  Duration history{};
  bool has_process = true; // if not, nothing but its lease can end the hold
  bool is_one_of_several = false;
  bool takes_offers = false; // it needs no other lock, and will be renewed
  Supersede supersede = Supersede::no;
  WallTime started; // by the store's clock; it says which of two superseding runs is the newer
  std::optional<Tick> tick; // of a run's claims, only the first has it
  std::string dedupe_key;

  // For the operator's eyes only.
  std::string host;
  int pid = 0;
  std::string command;
  std::string user;
  std::string note;
  std::string leftovers; // the processes that keep the lock after the job's end

  // Whether a success is all that keeps another run from starting.
  bool leaves_success_mark() const { return dedupe > 0ms || (tick && tick->attempts > 1); }
  bool relies_on_marks() const { return dedupe > 0ms || min_hold > 0ms || tick; }
};

// "dlock-" and 32 random hex digits.
std::string new_owner();
// The same, but from which user_of() can tell this user.
std::string new_owner_for(uint32_t user);
uint32_t user_of(std::string_view owner);
bool is_owner(std::string_view text);

// The variable that carries a job's ancestors to the runs nested in it.
constexpr const char* k_ancestry_variable = "DLOCK_HOLDS";

// Ignores whatever is not an owner, and keeps the innermost if there are very many.
Strings parse_ancestry(std::string_view variable);
std::string ancestry_for_job(const Claim& claim);

} // namespace dlock
