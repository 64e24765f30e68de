#include "backend/etcd/layout.hpp"

#include "base/fields.hpp"

#include <charconv>

namespace dlock::etcd {

using web::items_in;
using web::member;
using web::number_in;

namespace {

constexpr int k_most_keys = 20000; // under one name
constexpr std::string_view k_place_keeper = "dlock-place";

std::optional<queue::Ticket> read_ticket(const Entry& entry, const std::string& id,
                                         const std::string& value) {
  if (value == k_place_keeper) {
    return std::nullopt;
  }
  if (queue::Claimant who = queue::Claimant::decode(value); is_owner(who.owner)) {
    return queue::Ticket{std::move(who),
                         FieldReader(value).optional_number("position").value_or(entry.created),
                         std::nullopt, entry.key};
  }
  return queue::Ticket{{.owner = id, .type = "reentrant"}, entry.created, std::nullopt, entry.key};
}

void add_promotion(Layout::Writes& writes, const Reading& base,
                   const queue::Change::Promotion& promotion, int64_t lease) {
  const queue::Ticket& ticket = *promotion.ticket;
  writes.conditions.push_back(was_created_at({ticket.name}, ticket.position));
  std::string value = ticket.who.encode();
  if (promotion.position != ticket.position) {
    // The oldest key there, which is what keeps etcdctl out.
    const auto anchor = std::ranges::find_if(base.entries, [&promotion](const Entry& entry) {
      return (entry.ticket ? entry.ticket->position : entry.created) == promotion.position;
    });
    writes.conditions.push_back(anchor != base.entries.end()
                                    ? was_created_at({anchor->key}, anchor->created)
                                    : was_created_at({ticket.name}, 0));
    value += cat(" position=", promotion.position);
  }
  // Even if nothing changes, which voids any move to a waiter's lease that is still on its way.
  writes.steps.push_back(put(ticket.name, value, lease));
}

// A run that ends before those nested in it leaves them its key, or etcdctl's waiters would enter.
void add_removals(Layout::Writes& writes, const Reading& base, const queue::Change& change) {
  const Strings& owners = change.removed;
  const auto goes = [&owners](const Entry& entry) {
    return !entry.ticket || std::ranges::contains(owners, entry.ticket->who.owner);
  };
  for (const Entry& entry : base.entries) {
    // Without the record, nothing shows that the heirs are still the same.
    if (owners.empty() || !goes(entry) || (!entry.ticket && !change.record)) {
      continue;
    }
    const auto heir = std::ranges::find_if(base.entries, [&](const Entry& other) {
      return !goes(other) && other.ticket->position == entry.created;
    });
    writes.steps.push_back(
        heir == base.entries.end()
            ? remove(entry.key)
            : only_if(Json::array({was_created_at({entry.key}, entry.created)}),
                      Json::array({put(entry.key, k_place_keeper, heir->lease)})));
  }
}

// Each run watches its own key, which is written again as it is.
void add_wake_ups(Layout::Writes& writes, const Reading& base, const queue::Change& change) {
  for (const Entry& entry : base.entries) {
    const std::string owner = entry.ticket ? entry.ticket->who.owner : "";
    if (is_owner(owner) && std::ranges::contains(change.woken, owner) &&
        !std::ranges::contains(change.removed, owner) &&
        !(change.promotion && change.promotion->claim->owner == owner)) {
      const Json touch{
          {"key", to_base64(entry.key)}, {"ignore_value", true}, {"ignore_lease", true}};
      writes.steps.push_back(only_if(Json::array({was_created_at({entry.key}, entry.created)}),
                                     Json::array({{{"request_put", touch}}})));
    }
  }
}

} // namespace

void Reading::refuse_other_data() const {
  if (!other_key.empty()) {
    throw NoLock(cat("etcd's key ", quote(other_key), " is not a lock's"));
  }
}

const Entry* Reading::entry_of(const std::string& owner) const {
  const auto found = std::ranges::find_if(entries, [&owner](const Entry& entry) {
    return entry.ticket && entry.ticket->who.owner == owner;
  });
  return found != entries.end() ? &*found : nullptr;
}

queue::Snapshot Reading::snapshot(web::ServerClock::Time time) const {
  queue::Snapshot snapshot{time, record, version};
  for (const Entry& entry : entries) {
    if (entry.ticket) {
      snapshot.tickets.push_back(*entry.ticket);
    }
  }
  std::ranges::stable_sort(snapshot.tickets, {}, &queue::Ticket::position);
  return snapshot;
}

std::string Layout::tickets(const std::string& key) const {
  std::string prefix = cat(m_root, key, "/");
  if (prefix.starts_with(records())) {
    throw Error(Fault::usage, "on etcd, dlock keeps its records under .dlock; choose another name");
  }
  return prefix;
}

std::string Layout::ticket(const std::string& key, int64_t lease) const {
  std::array<char, 20> digits{};
  char* const end = std::to_chars(digits.begin(), digits.end(), lease, 16).ptr;
  return tickets(key).append(digits.data(), end);
}

std::optional<std::string> Layout::name_of_ticket(const std::string& key) const {
  const size_t slash = key.rfind('/');
  const bool is_ticket = slash != std::string::npos && slash > m_root.size() &&
                         !key.starts_with(records()) &&
                         key.find_first_not_of("0123456789abcdef", slash + 1) == std::string::npos;
  return is_ticket ? std::optional(key.substr(m_root.size(), slash - m_root.size())) : std::nullopt;
}

std::array<Json, 2> Layout::ranges(const std::string& key) const {
  Json all = Range::under(tickets(key)).as_json();
  all["limit"] = k_most_keys;
  return {Range{records() + key}.as_json(), std::move(all)};
}

Reading Layout::reading(const std::string& key, const Json& record, const Json& tickets,
                        int64_t revision) const {
  const std::string prefix = this->tickets(key);
  if (member(tickets, "more") == true) {
    throw NoLock(cat("etcd has over ", k_most_keys, " keys under ", quote(prefix)));
  }
  Reading reading{revision};
  for (const Json& item : items_in(record, "kvs")) {
    reading.record = bytes_in(item, "value");
    reading.version = number_in(item, "mod_revision");
  }
  for (const Json& item : items_in(tickets, "kvs")) {
    Entry entry{bytes_in(item, "key"), number_in(item, "create_revision"),
                number_in(item, "mod_revision"), number_in(item, "lease")};
    const std::string id = entry.key.substr(std::min(prefix.size(), entry.key.size()));
    if (cut(id, "/").after) {
      continue; // it belongs to a longer name
    }
    const std::string value = bytes_in(item, "value");
    // Anything else, taken for a holder, could be deleted by `release --force`.
    const bool is_etcdctls = value.empty() && entry.key == ticket(key, entry.lease);
    if (entry.lease == 0 ||
        !(is_etcdctls || value == k_place_keeper || queue::Claimant::is_encoded_in(value))) {
      reading.other_key = entry.key;
      continue;
    }
    entry.ticket = read_ticket(entry, id, value);
    reading.entries.push_back(std::move(entry));
  }
  std::ranges::sort(reading.entries, {}, &Entry::created);
  return reading;
}

Layout::Writes Layout::writes(const std::string& key, const Reading& base,
                              const queue::Change& change, int64_t lease) const {
  Writes writes;
  if (change.record) {
    writes.conditions.push_back(was_modified_at(records() + key, base.version));
    writes.steps.push_back(put(records() + key, *change.record));
  }
  if (const Entry* const own = base.recalled_by ? base.entry_of(*base.recalled_by) : nullptr) {
    writes.conditions.push_back(was_created_at({own->key}, own->created));
  }
  if (change.promotion) {
    add_promotion(writes, base, *change.promotion, lease);
  }
  add_removals(writes, base, change);
  add_wake_ups(writes, base, change);
  return writes;
}

Json was_created_at(const Range& range, int64_t revision) {
  Json condition = range.as_json();
  condition["target"] = "CREATE";
  condition["create_revision"] = cat(revision);
  return condition;
}

Json was_modified_at(const std::string& key, int64_t revision) {
  return {{"key", to_base64(key)}, {"target", "MOD"}, {"mod_revision", cat(revision)}};
}

Json get(Json range) {
  return {{"request_range", std::move(range)}};
}

Json put(const std::string& key, std::string_view value, int64_t lease) {
  return {{"request_put",
           {{"key", to_base64(key)}, {"value", to_base64(value)}, {"lease", cat(lease)}}}};
}

Json remove(const std::string& key) {
  return {{"request_delete_range", Range{key}.as_json()}};
}

Json only_if(Json conditions, Json steps) {
  return {{"request_txn", {{"compare", std::move(conditions)}, {"success", std::move(steps)}}}};
}

const Json& got(const Json& reply, size_t index) {
  const auto& responses = items_in(reply, "responses");
  if (index >= responses.size() || !responses[index].contains("response_range")) {
    throw Error(Fault::transient, "etcd has left a range out of its answer; try again");
  }
  return member(responses[index], "response_range");
}

} // namespace dlock::etcd
