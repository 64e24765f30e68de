#include "backend/etcd/keyspace.hpp"

#include <set>

namespace dlock::etcd {

using web::items_in;
using web::member;
using web::number_in;

constexpr size_t k_names_at_once = 16;

Reading Keyspace::read(const std::string& key, const Deadline& deadline, const Json& step) {
  const Json reply = read_ranges({&key, 1}, deadline, step);
  const size_t first = step.is_null() ? 0 : 1;
  return m_layout.reading(key, got(reply, first), got(reply, first + 1), revision_of(reply));
}

Json Keyspace::read_ranges(std::span<const std::string> keys, const Deadline& deadline,
                           const Json& step) {
  Json steps = step.is_null() ? Json::array() : Json::array({step});
  for (const std::string& key : keys) {
    std::ranges::transform(m_layout.ranges(key), std::back_inserter(steps), get);
  }
  try {
    return m_gateway.call("kv/txn", {{"success", steps}}, deadline);
  } catch (const Full&) {
    if (!step.is_null()) {
      throw;
    }
  }
  // A full 3.4 refuses even a transaction that only reads, and holders must go on renewing.
  Json reply;
  for (const Json& one : steps) {
    Json range = m_gateway.call("kv/range", member(one, "request_range"), deadline);
    reply.emplace("header", member(range, "header")); // the first's
    reply["responses"].push_back({{"response_range", std::move(range)}});
  }
  return reply;
}

queue::Snapshot Keyspace::for_display(Reading reading, const Deadline& deadline) {
  for (Entry& entry : reading.entries) {
    if (entry.ticket && queue::Record::has_hold(reading.record, entry.ticket->who.owner)) {
      const Json reply = m_gateway.call("lease/timetolive", {{"ID", cat(entry.lease)}}, deadline);
      entry.ticket->left = std::clamp<int64_t>(number_in(reply, "TTL"), 0, INT32_MAX) * 1s;
    }
  }
  return reading.snapshot(m_gateway.client().time());
}

void Keyspace::survey(const ListQuery& query, Duration patience,
                      const queue::Storage::Visitor& visit) {
  std::set<std::string> in_use;
  scan(Range::under(m_layout.root() + query.prefix), true, patience, [&](const Json& item) {
    if (const auto key = m_layout.name_of_ticket(bytes_in(item, "key"));
        key && query.wanted(*key)) {
      in_use.insert(*key);
    }
  });
  const std::string records = m_layout.records();
  scan(Range::under(records + query.prefix), false, patience, [&](const Json& item) {
    const std::string key = bytes_in(item, "key").substr(records.size());
    if (key.empty() || in_use.contains(key) || !query.wanted(key)) {
      return;
    }
    // A hold would be taken for lost, if its ticket came after the first scan.
    if (std::string record = bytes_in(item, "value"); queue::Record::has_hold(record)) {
      in_use.insert(key);
    } else {
      visit(key, {m_gateway.client().time(), std::move(record), number_in(item, "mod_revision")});
    }
  });
  const Strings keys(in_use.begin(), in_use.end());
  for (size_t first = 0; first < keys.size(); first += k_names_at_once) {
    show(std::span(keys).subspan(first, std::min(k_names_at_once, keys.size() - first)), patience,
         visit);
  }
}

void Keyspace::show(std::span<const std::string> keys, Duration patience,
                    const queue::Storage::Visitor& visit) {
  const Json reply = read_ranges(keys, {now() + patience});
  for (size_t index = 0; index < keys.size(); ++index) {
    std::optional<Reading> reading;
    try {
      reading = m_layout.reading(keys[index], got(reply, 2 * index), got(reply, 2 * index + 1),
                                 revision_of(reply));
    } catch (const NoLock&) {
      continue; // another program's keys, of which one looked like a ticket
    }
    visit(keys[index], for_display(std::move(*reading), {now() + patience}));
  }
}

// etcd cannot pick keys at random, so the record of the empty name says where the last sweep ended.
size_t Keyspace::sweep(const queue::Storage::Judge& is_obsolete, const Deadline& deadline) {
  const std::string records = m_layout.records();
  const Json cursor = m_gateway.call("kv/range", Range{records}.as_json(), deadline);
  const auto& marks = items_in(cursor, "kvs");
  Range rest = Range::under(records);
  rest.key += (marks.empty() ? "" : bytes_in(marks.front(), "value")) + '\0';
  Json request = rest.as_json();
  request["limit"] = k_most_steps;
  const Json page = m_gateway.call("kv/range", request, deadline);

  Json steps = Json::array();
  std::string key;
  for (const Json& item : items_in(page, "kvs")) {
    key = bytes_in(item, "key").substr(records.size());
    const int64_t version = number_in(item, "mod_revision");
    if (is_obsolete(key, {m_gateway.client().time_long_past(), bytes_in(item, "value"), version})) {
      steps.push_back(only_if(Json::array({was_modified_at(records + key, version),
                                           was_created_at(Range::under(m_layout.tickets(key)), 0)}),
                              Json::array({remove(records + key)})));
    }
  }
  // By itself, since a role that may not read one of the names is refused all of the next.
  m_gateway.call(
      "kv/txn", {{"success", Json::array({put(records, member(page, "more") == true ? key : "")})}},
      deadline);
  if (steps.empty()) {
    return 0;
  }
  const Json reply = m_gateway.call("kv/txn", {{"success", std::move(steps)}}, deadline);
  return static_cast<size_t>(
      std::ranges::count_if(items_in(reply, "responses"), [](const Json& response) {
        return member(member(response, "response_txn"), "succeeded") == true;
      }));
}

// Each page is as of its own moment, so that no compaction can end a long scan.
void Keyspace::scan(Range range, bool only_keys, Duration patience,
                    const std::function<void(const Json& item)>& visit) {
  for (bool has_more = true; has_more;) {
    Json request = range.as_json();
    request["limit"] = only_keys ? 10000 : 2000;
    request["keys_only"] = only_keys;
    const Json page = m_gateway.call("kv/range", request, {now() + patience});
    for (const Json& item : items_in(page, "kvs")) {
      visit(item);
      range.key = bytes_in(item, "key") + '\0';
    }
    has_more = member(page, "more") == true && !items_in(page, "kvs").empty();
  }
}

} // namespace dlock::etcd
