#pragma once

#include "lock/backend.hpp"

namespace dlock::queue {

constexpr std::string_view k_format = "dlock-1";

// Who makes a claim, and for what.
struct Claimant {
  std::string owner;
  std::string type;
  Strings ancestors;
  std::string host;
  int64_t pid = 0;
  std::string command;
  StoreTime since; // of the wait, or of the hold
  std::string user;
  std::string note;

  static Claimant of(const Claim& claim, StoreTime time);

  std::string encode() const;
  static Claimant decode(std::string_view line);
  static bool is_encoded_in(std::string_view text) {
    return text.starts_with("claim owner=dlock-");
  }

  bool reads() const { return type == "read"; }
  Party as_party() const;
};

// A granted claim. It counts while its ticket lives, and until its minimum hold has passed.
struct HoldRecord {
  Claimant who;
  int64_t position = 0; // of its ticket
  std::string root;     // the outermost of the nested runs that share this grant
  bool shared = false;  // whether that one is a reader
  int64_t token = 0;
  std::optional<int64_t> slot;
  int64_t permits = 0;
  StoreTime kept_until;
  Duration history{};
  std::string leftovers;
  bool finished = false;
  bool revoked = false;
  Revocation revocation;
  bool unguarded = false;
  bool recorded = false; // its result is in the history already
  bool is_one_of_several = false;
  bool yields = false; // to a newer run that supersedes running ones
  std::optional<StoreTime> tick;
};

// The little state that a name has beside its tickets.
struct Record {
  std::vector<HoldRecord> holds;
  int64_t token = 0;
  bool permanent = false; // it has been a fenced lock
  StoreTime needed_until;
  StoreTime dedupe_until;
  std::string dedupe_key; // it counts while no later token has been given out, as by 0.1
  int64_t dedupe_token = 0;
  StoreTime history_until;
  Counters counters;
  std::optional<TickMark> tick_mark;
  std::optional<Freeze> freeze;
  std::optional<Claimant> newest; // of the superseding runs, since its start
  Strings runs;                   // newest first, and read only for display

  // Empty text is the record of a name that was never used. Throws an Error for a later format.
  static Record decode(std::string_view text);
  std::string encode() const;

  // These three look at an encoded record, where to decode it would take too long.
  static std::string_view before_runs(std::string_view text) { return cut(text, "\nrun ").before; }
  // A schedule's runs stay, since they show its gaps.
  static std::string_view without_runs(std::string_view text) {
    return cut(before_runs(text), "\nschedule ").after ? text : before_runs(text);
  }
  // Anybody's, if no owner is given.
  static bool has_hold(std::string_view text, const std::string& owner = "") {
    return cut(before_runs(text), "\nhold owner=" + owner).after.has_value();
  }

  // A run that names its owner can be taken back by that owner.
  void add_run(const PastRun& run, const std::string& owner);
  std::optional<PastRun> take_back_run(const std::string& owner);
  std::vector<PastRun> history() const;

  // Keeps what is left of every span, after the clock was set by that much.
  void shift(Duration step);
};

Error unknown_format(std::string_view tag);

} // namespace dlock::queue
