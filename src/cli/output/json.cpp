#include "cli/output/json.hpp"

#include "os/clock.hpp"

namespace dlock::cli {

Json known(const std::string& text) {
  return text.empty() ? Json() : Json(text);
}

Json to_json(StoreTime time) {
  const std::string thousandths = std::to_string(1000 + time.time_since_epoch().count() % 1000);
  return os::format_utc(time, "%Y-%m-%dT%H:%M:%S." + thousandths.substr(1) + "Z");
}

Json to_json(const Freeze& freeze) {
  return {{"by", known(freeze.by)},
          {"note", known(freeze.note)},
          {"since", to_json(freeze.since)},
          {"until", to_json(freeze.ends)}};
}

Json to_json(const Revocation& revocation) {
  return revocation.by.empty() ? Json()
                               : Json{{"by", revocation.by}, {"note", known(revocation.note)}};
}

Json to_json(const std::vector<Party>& parties) {
  Json list = Json::array();
  for (const Party& party : parties) {
    list.push_back(
        {{"owner", party.owner},
         {"type", party.type},
         {"host", known(party.host)},
         {"pid", party.pid == 0 ? Json() : Json(party.pid)},
         {"command", known(party.command)},
         {"since", to_json(party.since)},
         {"lease_left_ms", to_json(party.lease_left)},
         {"token", to_json(party.token)},
         {"slot", to_json(party.slot)},
         {"finished", party.finished},
         {"revoked", party.revoked},
         {"revocation", to_json(party.revocation)},
         {"user", known(party.user)},
         {"note", known(party.note.empty() ? leftovers_note(party.leftovers) : party.note)},
         {"leftovers", known(party.leftovers)},
         {"tick", to_json(party.tick)}});
  }
  return list;
}

Json to_json(const LockState& state) {
  return {{"key", state.key},
          {"held", !state.holders.empty()},
          {"holders", to_json(state.holders)},
          {"waiters", to_json(state.waiters)},
          {"permits", to_json(state.permits)},
          {"dedupe_left_ms", to_json(state.dedupe_left)},
          {"dedupe_key", known(state.dedupe_key)},
          {"frozen", to_json(state.freeze)}};
}

Json to_json(const TickMark& mark, const schedule::Health& health) {
  return {{"schedule", mark.schedule.expression},
          {"tz", mark.schedule.zone_label()},
          {"last_tick", to_json(health.last_tick)},
          {"outcome", known(health.outcome)},
          {"host", known(health.host)},
          {"next_tick", to_json(health.next_tick)},
          {"problem", known(health.problem)}};
}

std::string json_line(const Json& value) {
  return value.dump(-1, ' ', true, Json::error_handler_t::replace) + "\n";
}

} // namespace dlock::cli
