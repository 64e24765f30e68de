#include "backend/queue/tick_rules.hpp"

namespace dlock::queue {

TickRules::TickRules(std::optional<TickMark>& mark, const Claim& claim, StoreTime time)
    : m_mark(mark), m_claim(claim),
      m_tick(claim.tick && !(mark && std::ranges::contains(claim.ancestors, mark->owner))
                 ? &*claim.tick
                 : nullptr),
      m_time(time) {}

void TickRules::require_agreement() const {
  if (m_tick == nullptr) {
    return;
  }
  if (m_tick->time > m_time + k_furthest_tick) {
    throw tick_is_ahead(m_claim, *m_tick, m_time);
  }
  if (m_mark && !sets_zone() && m_mark->schedule.zone_rule != m_tick->schedule.zone_rule &&
      !m_tick->is_same_in(m_mark->schedule.zone_rule)) {
    throw other_zone(m_claim, *m_tick, m_mark->schedule);
  }
}

// A zone's rule changes with the law.
bool TickRules::sets_zone() const {
  const std::string& zone = m_tick->schedule.zone;
  return !m_mark || !m_tick->is_same_in || (!zone.empty() && zone == m_mark->schedule.zone);
}

bool TickRules::is_over() const {
  if (m_tick == nullptr || !m_mark) {
    return false;
  }
  return m_tick->time <= m_mark->closed || (m_tick->time < m_mark->time && m_mark->starts > 0) ||
         (has_started() && (m_mark->has_succeeded() || m_mark->starts >= m_tick->attempts));
}

bool TickRules::has_started() const {
  return m_tick != nullptr && m_mark && m_tick->time == m_mark->time && m_mark->starts > 0;
}

void TickRules::note_schedule() {
  if (m_tick == nullptr) {
    return;
  }
  if (!m_mark) {
    m_mark = {.schedule = m_tick->schedule, .time = m_tick->time, .expected = m_tick->time};
  }
  ScheduleText schedule = sets_zone() ? m_tick->schedule : m_mark->schedule;
  schedule.expression = m_tick->schedule.expression;
  const bool has_changed = schedule.expression != m_mark->schedule.expression ||
                           schedule.zone_rule != m_mark->schedule.zone_rule;
  // A tick that is overdue stays so.
  if (has_changed && m_mark->expected > m_time) {
    m_mark->expected = is_over() ? m_tick->next : m_tick->time;
  }
  m_mark->schedule = schedule;
  m_mark->kept_until = std::max(m_mark->kept_until, m_time + m_tick->kept_for);
}

void TickRules::start() {
  note_schedule();
  if (m_tick == nullptr || !m_mark) {
    return;
  }
  TickMark& mark = *m_mark;
  if (mark.time != m_tick->time) {
    mark.closed = mark.starts > 0 ? mark.time : mark.closed;
    mark.time = m_tick->time;
    mark.starts = 0;
  }
  if (++mark.starts == 1) {
    mark.outcome.clear();
  }
  mark.owner = m_claim.owner;
  mark.host = m_claim.host;
}

void TickRules::pass_as_deduplicated() {
  start();
  finish(Outcome::deduplicated);
}

TickMark* TickRules::own_start() {
  return m_tick != nullptr && m_mark && m_mark->owner == m_claim.owner ? &*m_mark : nullptr;
}

bool TickRules::take_back() {
  TickMark* const mark = own_start();
  if (mark != nullptr) {
    --mark->starts;
    mark->owner.clear();
  }
  return mark != nullptr;
}

// A success counts even if its lease has lapsed since, as long as no other run has started.
bool TickRules::finish(Outcome outcome) {
  TickMark* const mark = own_start();
  if (mark != nullptr) {
    mark->owner.clear();
    mark->outcome = name_of(outcome);
    if (mark->has_succeeded()) {
      if (mark->expected < mark->time) {
        mark->gaps.emplace(mark->gaps.begin(), mark->expected, mark->time);
        mark->gaps.resize(std::min(mark->gaps.size(), k_gaps_remembered));
      }
      mark->expected = std::max(mark->expected, m_tick->next);
    }
  }
  return mark != nullptr;
}

void reopen(TickMark& mark) {
  mark.outcome = mark.owner.empty() ? mark.outcome : name_of(Outcome::lost);
  mark.owner.clear();
  mark.starts = 0;
}

} // namespace dlock::queue
