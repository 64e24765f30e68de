#include "backend/queue/record.hpp"

#include "base/error.hpp"
#include "base/fields.hpp"

namespace dlock::queue {

namespace {

// A freeze is stored as a minimum hold, which 0.1 keeps and respects.
constexpr std::string_view k_freeze_type = "freeze";
constexpr std::string_view k_freeze_owner = "dlock-ffffffffffffffffffffffffffffffff";
constexpr StoreTime k_end_of_time{Duration(int64_t{1} << 43U)};

FieldWriter write_claimant(std::string_view tag, const Claimant& who) {
  return FieldWriter(tag)
      .add("owner", who.owner)
      .add("type", who.type)
      .add("ancestors", join(who.ancestors, ","))
      .add("host", who.host)
      .add("pid", who.pid)
      .add("command", who.command)
      .add("since", who.since)
      .add("user", who.user)
      .add("why", who.note);
}

Claimant read_claimant(const FieldReader& line) {
  return {line.text("owner"), line.text("type"),  parse_ancestry(line.text("ancestors")),
          line.text("host"),  line.number("pid"), line.text("command"),
          line.time("since"), line.text("user"),  line.text("why")};
}

std::string write_hold(const HoldRecord& hold) {
  return write_claimant("hold", hold.who)
      .add("position", hold.position)
      .add("root", hold.root)
      .add("shared", hold.shared ? 1 : 0)
      .add("token", hold.token)
      .add("slot", hold.slot)
      .add("permits", hold.permits)
      .add("kept_until", hold.kept_until)
      .add("history", hold.history)
      .add("note", leftovers_note(hold.leftovers))
      .add("finished", hold.finished ? 1 : 0)
      .add("revoked", hold.revoked ? 1 : 0)
      .add("revoked_by", hold.revocation.by)
      .add("revoked_for", hold.revocation.note)
      .add("revoked_now", hold.revocation.skips_grace ? 1 : 0)
      .add("unguarded", hold.unguarded ? 1 : 0)
      .add("recorded", hold.recorded ? 1 : 0)
      .add("several", hold.is_one_of_several ? 1 : 0)
      .add("yields", hold.yields ? 1 : 0)
      .add("tick", hold.tick)
      .text();
}

HoldRecord read_hold(const FieldReader& line) {
  return {.who = read_claimant(line),
          .position = line.number("position"),
          .root = line.text("root"),
          .shared = line.number("shared") != 0,
          .token = line.number("token"),
          .slot = line.optional_number("slot"),
          .permits = line.number("permits"),
          .kept_until = line.time("kept_until"),
          .history = line.span("history"),
          .leftovers = leftovers_in(line.text("note")),
          .finished = line.number("finished") != 0,
          .revoked = line.number("revoked") != 0,
          .revocation = {line.text("revoked_by"), line.text("revoked_for"),
                         line.number("revoked_now") != 0},
          .unguarded = line.number("unguarded") != 0,
          .recorded = line.number("recorded") != 0,
          .is_one_of_several = line.number("several") != 0,
          .yields = line.number("yields") != 0,
          .tick = line.optional_time("tick")};
}

std::string write_freeze(const Freeze& freeze) {
  return write_claimant("hold", {.owner = std::string(k_freeze_owner),
                                 .type = std::string(k_freeze_type),
                                 .host = freeze.by,
                                 .command = "dlock freeze",
                                 .since = freeze.since})
      .add("root", k_freeze_owner)
      .add("kept_until", freeze.ends.value_or(k_end_of_time))
      .add("note", freeze.note)
      .add("finished", 1)
      .text();
}

Freeze read_freeze(const FieldReader& line) {
  const StoreTime ends = line.time("kept_until");
  return {line.text("host"), line.text("note"), line.time("since"),
          ends < k_end_of_time - k_longest_duration ? std::optional(ends) : std::nullopt};
}

std::string write_tick_mark(const TickMark& mark) {
  Strings gaps;
  for (const auto& [from, until] : mark.gaps) {
    gaps.push_back(cat(from.time_since_epoch().count(), "-", until.time_since_epoch().count()));
  }
  return FieldWriter("schedule")
      .add("expression", mark.schedule.expression)
      .add("zone", mark.schedule.zone)
      .add("zone_rule", mark.schedule.zone_rule)
      .add("expected", mark.expected)
      .add("time", mark.time)
      .add("closed", mark.closed)
      .add("gaps", join(gaps, "."))
      .add("kept_until", mark.kept_until)
      .add("starts", mark.starts)
      .add("owner", mark.owner)
      .add("host", mark.host)
      .add("outcome", mark.outcome)
      .text();
}

TickMark read_tick_mark(const FieldReader& line) {
  const std::string text = line.text("gaps");
  std::vector<std::pair<StoreTime, StoreTime>> gaps;
  for (const std::string_view gap :
       text.empty() ? std::vector<std::string_view>() : split(text, '.')) {
    const std::string pair = "gap from=" + replace_all(gap, "-", " until=");
    gaps.emplace_back(FieldReader(pair).time("from"), FieldReader(pair).time("until"));
  }
  return {.schedule = {line.text("expression"), line.text("zone"), line.text("zone_rule")},
          .time = line.time("time"),
          .closed = line.time("closed"),
          .expected = line.time("expected"),
          .gaps = gaps,
          .kept_until = line.time("kept_until"),
          .starts = line.number("starts"),
          .owner = line.text("owner"),
          .host = line.text("host"),
          .outcome = line.text("outcome")};
}

Record read_head(const FieldReader& line) {
  return {.token = line.number("token"),
          .permanent = line.number("permanent") != 0,
          .needed_until = line.time("needed_until"),
          .dedupe_until = line.time("dedupe_until"),
          .dedupe_key = line.text("dedupe_key"),
          .dedupe_token = line.number("dedupe_token"),
          .history_until = line.time("history_until"),
          .counters = {.acquired = line.number("acquired"),
                       .busy = line.number("busy"),
                       .deduplicated = line.number("deduplicated"),
                       .finished = line.number("finished"),
                       .failed = line.number("failed"),
                       .lost = line.number("lost"),
                       .waited = line.span("waited"),
                       .held = line.span("held"),
                       .last_success = line.optional_time("last_success")}};
}

PastRun read_run(std::string_view text) {
  const FieldReader line(text);
  return {line.time("started"),
          line.text("host"),
          line.text("command"),
          line.span("waited"),
          line.span("held"),
          line.text("outcome"),
          line.optional_number("status"),
          line.number("token"),
          line.optional_time("tick"),
          line.text("user"),
          line.text("why"),
          {line.text("revoked_by"), line.text("revoked_for")}};
}

} // namespace

Claimant Claimant::of(const Claim& claim, StoreTime time) {
  return {claim.owner,
          std::string(claim.type.name),
          claim.ancestors,
          claim.host,
          claim.pid,
          claim.command,
          time,
          claim.user,
          claim.note};
}

std::string Claimant::encode() const {
  return write_claimant("claim", *this).text();
}

Claimant Claimant::decode(std::string_view line) {
  return read_claimant(FieldReader(line));
}

Party Claimant::as_party() const {
  return {.owner = owner,
          .type = type,
          .host = host,
          .pid = pid,
          .command = command,
          .user = user,
          .note = note,
          .since = is_owner(owner) ? std::optional(since) : std::nullopt};
}

Error unknown_format(std::string_view tag) {
  return {Fault::unsuitable, cat("the store has a record in the format ", quote(tag), ", not ",
                                 k_format, "; upgrade dlock, or choose another name")};
}

Record Record::decode(std::string_view text) {
  const auto lines = split(text, '\n');
  const FieldReader head(lines.front());
  if (!text.empty() && head.tag() != k_format) {
    throw unknown_format(head.tag());
  }
  Record record = read_head(head);
  for (const std::string_view line : lines) {
    if (const std::string_view tag = cut(line, " ").before; tag == "hold") {
      const FieldReader fields(line);
      if (fields.text("type") == k_freeze_type) {
        record.freeze = read_freeze(fields);
      } else {
        record.holds.push_back(read_hold(fields));
      }
    } else if (tag == "newest") {
      record.newest = Claimant::decode(line);
    } else if (tag == "schedule") {
      record.tick_mark = read_tick_mark(FieldReader(line));
    } else if (tag == "run") {
      record.runs.emplace_back(line);
    }
  }
  return record;
}

std::string Record::encode() const {
  std::string text = FieldWriter(k_format)
                         .add("token", token)
                         .add("permanent", permanent ? 1 : 0)
                         .add("needed_until", needed_until)
                         .add("dedupe_until", dedupe_until)
                         .add("dedupe_key", dedupe_key)
                         .add("dedupe_token", dedupe_token)
                         .add("history_until", history_until)
                         .add("acquired", counters.acquired)
                         .add("busy", counters.busy)
                         .add("deduplicated", counters.deduplicated)
                         .add("finished", counters.finished)
                         .add("failed", counters.failed)
                         .add("lost", counters.lost)
                         .add("waited", counters.waited)
                         .add("held", counters.held)
                         .add("last_success", counters.last_success)
                         .text();
  // First, where it keeps 0.1 out of a semaphore too.
  if (freeze) {
    text.append("\n").append(write_freeze(*freeze));
  }
  for (const HoldRecord& hold : holds) {
    text.append("\n").append(write_hold(hold));
  }
  if (newest) {
    text.append("\n").append(write_claimant("newest", *newest).text());
  }
  if (tick_mark) {
    text.append("\n").append(write_tick_mark(*tick_mark));
  }
  for (const std::string& run : runs) {
    text.append("\n").append(run);
  }
  return text;
}

void Record::add_run(const PastRun& run, const std::string& owner) {
  runs.insert(runs.begin(), FieldWriter("run")
                                .add("started", run.started)
                                .add("host", run.host)
                                .add("command", run.command)
                                .add("waited", run.waited)
                                .add("held", run.held)
                                .add("outcome", run.outcome)
                                .add("status", run.exit_status)
                                .add("token", run.token)
                                .add("tick", run.tick)
                                .add("user", run.user)
                                .add("why", run.note)
                                .add("revoked_by", run.revocation.by)
                                .add("revoked_for", run.revocation.note)
                                .add("owner", owner)
                                .text());
  runs.resize(std::min(runs.size(), k_runs_remembered));
}

std::optional<PastRun> Record::take_back_run(const std::string& owner) {
  const auto line = std::ranges::find_if(
      runs, [field = " owner=" + owner](const std::string& run) { return run.ends_with(field); });
  if (line == runs.end()) {
    return std::nullopt;
  }
  PastRun run = read_run(*line);
  runs.erase(line);
  return run;
}

std::vector<PastRun> Record::history() const {
  std::vector<PastRun> past;
  std::ranges::transform(runs, std::back_inserter(past), read_run);
  return past;
}

void Record::shift(Duration step) {
  std::vector<StoreTime*> times{&needed_until, &dedupe_until, &history_until};
  for (HoldRecord& hold : holds) {
    times.insert(times.end(), {&hold.kept_until, &hold.who.since});
  }
  if (freeze && freeze->ends) {
    times.push_back(&*freeze->ends);
  }
  if (newest) {
    times.push_back(&newest->since);
  }
  for (StoreTime* time : times) {
    *time += *time == StoreTime() ? 0ms : step;
  }
}

} // namespace dlock::queue
