#include "backend/kubernetes/lease.hpp"

#include "backend/kubernetes/settings.hpp"
#include "backend/queue/lock_rules.hpp"
#include "base/fields.hpp"
#include "os/digest.hpp"

namespace dlock::kubernetes {

using queue::k_format;
using std::chrono::ceil;
using std::chrono::floor;
using std::chrono::seconds;
using web::Json;
using web::member;
using web::text_in;

namespace {

constexpr const char* k_key_note = "dlock.key";
constexpr const char* k_queue_note = "dlock.queue";
constexpr const char* k_record_note = "dlock.record";
constexpr const char* k_part_label = "dlock.part";

// How far apart the clocks of a cluster's API servers may be.
constexpr Duration k_server_skew = 1s;

// Every write goes to every waiter, so they write seldom. In exchange, one whose turn has come has
// only a short time to take it.
constexpr Duration k_waiters_life = 30s;
constexpr Duration k_waiters_pause = 10s;
constexpr Duration k_turn = 2s;

// Annotations may have 256 KiB, of which past runs can take half.
constexpr size_t k_room = size_t{248} * 1024;
constexpr size_t k_most_claims = 150;
constexpr size_t k_room_for_claims = size_t{120} * 1024;
constexpr size_t k_size_of_hold = 300; // in the record, beside a second copy of its claim

const Json& notes_of(const Json& object) {
  return member(member(object, "metadata"), "annotations");
}

StoreTime after(const Time& time, Duration span) {
  return ceil<Duration>(time.bounds.latest) + span;
}

// Until that time has surely passed, on every API server.
Duration time_to(StoreTime end, const Time& time) {
  return end + k_server_skew - floor<Duration>(time.bounds.earliest);
}

// Its renewTime is by its own clock, but the server stamps every program's last write.
StoreTime strangers_end(const Json& object) {
  std::optional<WallTime> written;
  for (const Json& entry : web::items_in(member(object, "metadata"), "managedFields")) {
    if (text_in(entry, "manager") != "dlock") {
      written = std::max(written, os::parse_utc(text_in(entry, "time"), "%Y-%m-%dT%H:%M:%SZ"));
    }
  }
  const int64_t length = web::number_in(member(object, "spec"), "leaseDurationSeconds");
  return written && length > 0 ? *written + seconds(std::min<int64_t>(length, INT32_MAX) + 1)
                               : StoreTime::max() - 1min;
}

// A revocation's note is copied into every hold and every run that it ends. Without room for that,
// nothing could be revoked or released.
std::string fitted(const std::string& text, size_t room) {
  if (text.size() <= room) {
    return text;
  }
  queue::Record record = queue::Record::decode(text);
  for (queue::HoldRecord& hold : record.holds) {
    hold.revocation.note = fit(hold.revocation.note, 40);
  }
  while (!record.runs.empty() && record.encode().size() > room) {
    record.runs.pop_back();
  }
  return record.encode();
}

std::string micro_time(web::ServerClock::Time time) {
  const auto fraction = time - floor<seconds>(time);
  return cat(os::format_utc(time, "%Y-%m-%dT%H:%M:%S."), cat((fraction + 1s).count()).substr(1),
             "Z");
}

} // namespace

std::string lease_name(const std::string& key) {
  constexpr size_t k_longest = 253;
  constexpr size_t k_longest_hint = 40;
  if (key.size() <= k_longest && std::ranges::all_of(split(key, '.'), is_label)) {
    return key;
  }
  std::string hint;
  for (const char letter : to_lower(key.substr(0, k_longest_hint))) {
    const bool is_plain = is_label({&letter, 1});
    if (is_plain || !(hint.empty() || hint.ends_with('-'))) {
      hint += is_plain ? letter : '-';
    }
  }
  return cat(hint, hint.empty() || hint.ends_with('-') ? "" : "-",
             to_hex(os::sha256(key).substr(0, 8)));
}

std::string selector_of_part(int part) {
  return cat(k_part_label, "=", part);
}

std::string Lease::Entry::encode() const {
  return FieldWriter(ticket.who.encode())
      .add("position", ticket.position)
      .add("expires", expires)
      .add("holds", holds ? 1 : 0)
      .add("calls", calls)
      .text();
}

// Beside what it has in the record already.
size_t Lease::Entry::future_size() const {
  return holds ? encode().size() : 2 * encode().size() + k_size_of_hold;
}

Lease::Lease(std::string key, Json object)
    : m_key(std::move(key)), m_object(std::move(object)),
      m_record(text_in(notes_of(m_object), k_record_note)) {
  if (const std::string stored = text_in(notes_of(m_object), k_key_note);
      !stored.empty() && percent_decode(stored) != m_key) {
    throw Error(Fault::unsuitable,
                cat("the Lease ", lease_name(m_key), " is that of the lock ",
                    quote(percent_decode(stored).value_or(stored)), "; use that name, or another"));
  }
  const std::string queue = text_in(notes_of(m_object), k_queue_note);
  const auto lines = split(queue, '\n');
  const FieldReader head(lines.front());
  if (!queue.empty() && head.tag() != k_format) {
    throw queue::unknown_format(head.tag());
  }
  m_serial = head.number("serial");
  // Whoever changes the holder has taken the Lease from those that dlock named.
  const std::string holder = text_in(member(m_object, "spec"), "holderIdentity");
  const bool is_overruled = holder != head.text("holder");
  for (const std::string_view text : std::span(lines).subspan(1)) {
    const FieldReader line(text);
    if (const bool holds = line.number("holds") != 0; !(holds && is_overruled)) {
      m_entries.push_back({{queue::Claimant::decode(text), line.number("position")},
                           line.time("expires"),
                           holds,
                           line.number("calls")});
    }
  }
  if (is_overruled && !holder.empty()) {
    // It may have chosen a name like one of ours.
    const std::string owner = is_owner(holder) ? "other " + holder : holder;
    m_stranger = {{{.owner = owner, .type = "reentrant"}}, strangers_end(m_object)};
  }
}

std::optional<std::string> Lease::key_of(const Json& object) {
  const std::string name = text_in(member(object, "metadata"), "name");
  const std::string stored = text_in(notes_of(object), k_key_note);
  const auto key = stored.empty() ? name : percent_decode(stored);
  return key && lease_name(*key) == name ? key : std::nullopt;
}

std::string Lease::version() const {
  return text_in(member(m_object, "metadata"), "resourceVersion");
}

std::string Lease::uid() const {
  return text_in(member(m_object, "metadata"), "uid");
}

void Lease::drop_expired(const Time& time, Duration grace) {
  const auto is_over = [&](const Entry& entry) {
    return time_to(entry.expires + grace, time) <= 0ms;
  };
  std::erase_if(m_entries, is_over);
  if (m_stranger && is_over(*m_stranger)) {
    m_stranger.reset();
  }
}

queue::Snapshot Lease::snapshot(const Time& time, bool for_display) {
  // What is shown as free must be so for the next run too, which may know the clock a second worse.
  drop_expired(time, for_display ? 1100ms : 0ms);
  queue::Snapshot snapshot{time.guess, m_record, m_record.empty() ? 0 : m_serial + 1};
  if (m_stranger) {
    snapshot.tickets.push_back(m_stranger->ticket);
  }
  for (const Entry& entry : m_entries) {
    snapshot.tickets.emplace_back(entry.ticket).left =
        for_display ? std::max(entry.expires - after(time, 0ms), 0ms)
                    : time_to(entry.expires, time);
  }
  std::ranges::stable_sort(snapshot.tickets, {}, &queue::Ticket::position);
  snapshot.is_unsaved = m_is_unsaved;
  return snapshot;
}

std::optional<int64_t> Lease::calls_to(const std::string& owner) {
  if (m_stranger && m_stranger->ticket.who.owner == owner) {
    return 0;
  }
  const Entry* const entry = entry_of(owner);
  return entry != nullptr ? std::optional(entry->calls) : std::nullopt;
}

void Lease::enter(const Claim& claim, const Time& time) {
  hurry_those_in_turn(time);
  if (Entry* const own = entry_of(claim.owner)) {
    if (!own->holds && own->expires < after(time, k_waiters_life - k_waiters_pause)) {
      own->expires = after(time, k_waiters_life);
      m_is_unsaved = true;
    }
    return;
  }
  const Entry entry{
      .ticket = {queue::Claimant::of(claim, floor<Duration>(time.guess)), m_serial + 1},
      .expires = after(time, k_waiters_life),
      .is_stored = false};
  size_t size = queue::Record::before_runs(m_record).size() + entry.future_size();
  for (const Entry& other : m_entries) {
    size += other.future_size();
  }
  if (m_entries.size() >= k_most_claims || size > k_room_for_claims) {
    throw Error(Fault::unsuitable,
                cat("the Lease of ", quote(m_key), " is full with ", m_entries.size(),
                    " holders and waiters, since one takes ", k_most_claims,
                    " at most, and fewer with long notes; spread them over more names"));
  }
  m_entries.push_back(entry);
  m_is_unsaved = true;
}

bool Lease::extend(const Claim& claim, const Time& time) {
  drop_expired(time);
  Entry* const own = entry_of(claim.owner);
  if (own == nullptr || !own->holds) {
    return false;
  }
  own->expires = std::max(own->expires, after(time, claim.lease));
  return true;
}

bool Lease::apply(const queue::Change& change, const Time& time) {
  bool changes = change.record.has_value();
  m_record = change.record.value_or(m_record);
  for (Entry& entry : m_entries) {
    const std::string& owner = entry.ticket.who.owner;
    if (change.promotion && change.promotion->claim->owner == owner) {
      entry.ticket.position = change.promotion->position;
      entry.expires = after(time, change.promotion->claim->lease);
      entry.holds = true;
    }
    const bool goes = std::ranges::contains(change.removed, owner);
    entry.calls += std::ranges::count(change.woken, owner);
    changes = changes || (goes ? entry.is_stored : m_is_unsaved);
  }
  std::erase_if(m_entries, [&change](const Entry& entry) {
    return std::ranges::contains(change.removed, entry.ticket.who.owner);
  });
  if (m_stranger && std::ranges::contains(change.removed, m_stranger->ticket.who.owner)) {
    m_stranger.reset();
    changes = true;
  }
  return changes;
}

Json Lease::blank_object() const {
  const unsigned part = static_cast<unsigned char>(os::sha256(m_key).back()) % unsigned{k_parts};
  return {{"apiVersion", "coordination.k8s.io/v1"},
          {"kind", "Lease"},
          {"metadata",
           {{"name", lease_name(m_key)},
            {"labels", {{"app.kubernetes.io/managed-by", "dlock"}, {k_part_label, cat(part)}}},
            {"annotations", {{k_key_note, percent_encode(m_key)}}}}}};
}

Json Lease::next_object(const Time& time) {
  hurry_those_in_turn(time);
  Json object = m_object;
  const std::string holder = m_stranger ? "" : show_holders(object["spec"], time);
  std::string queue =
      FieldWriter(k_format).add("serial", m_serial + 1).add("holder", holder).text();
  for (const Entry& entry : m_entries) {
    queue.append("\n").append(entry.encode());
  }
  Json& metadata = object["metadata"];
  metadata.erase("managedFields"); // the server keeps its own
  metadata["annotations"][k_key_note] = percent_encode(m_key);
  metadata["annotations"][k_queue_note] = queue;
  metadata["annotations"][k_record_note] =
      fitted(m_record, k_room - std::min(queue.size(), k_room));
  return object;
}

Lease::Entry* Lease::entry_of(const std::string& owner) {
  const auto found = std::ranges::find_if(
      m_entries, [&owner](const Entry& entry) { return entry.ticket.who.owner == owner; });
  return found != m_entries.end() ? &*found : nullptr;
}

void Lease::hurry_those_in_turn(const Time& time) {
  for (const std::string& owner : queue::LockRules(m_key, snapshot(time)).waiters_in_turn()) {
    // With a margin, or each look would shorten it by what has been learned of the clock.
    if (Entry* const entry = entry_of(owner);
        entry != nullptr && !entry->holds && entry->expires > after(time, k_turn + 2s)) {
      entry->expires = after(time, k_turn);
      m_is_unsaved = true;
    }
  }
}

// For kubectl, and for programs that heed only the Lease's own fields. Returns the holder.
std::string Lease::show_holders(Json& spec, const Time& time) {
  const LockState state = queue::LockRules(m_key, snapshot(time)).describe();
  Duration longest = 0ms;
  for (const Party& party : state.holders) {
    longest = std::max(longest, party.lease_left.value_or(0ms));
  }
  std::string holder;
  if (state.freeze) {
    holder = "dlock:frozen";
    longest = std::max(longest, state.freeze->ends.value_or(StoreTime::max()) - state.time);
  }
  if (!state.holders.empty()) {
    const Party& first = state.holders.front();
    holder = cat("dlock:", printable(first.host), ":", first.pid,
                 state.holders.size() > 1 ? cat("+", state.holders.size() - 1) : "");
  }
  spec = spec.is_object() ? spec : Json::object();
  if (holder.empty()) {
    spec.erase("holderIdentity");
    spec.erase("leaseDurationSeconds");
    return holder;
  }
  if (text_in(spec, "holderIdentity") != holder) {
    spec["acquireTime"] = micro_time(time.guess);
    spec["leaseTransitions"] = (web::number_in(spec, "leaseTransitions") + 1) % INT32_MAX;
  }
  spec["holderIdentity"] = holder;
  spec["renewTime"] = micro_time(time.guess);
  // client-go notices a renewal only by the second.
  spec["leaseDurationSeconds"] = std::min<int64_t>(floor<seconds>(longest).count() + 2, INT32_MAX);
  return holder;
}

} // namespace dlock::kubernetes
