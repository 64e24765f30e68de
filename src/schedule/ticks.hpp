#pragma once

#include "schedule/expression.hpp"

#include <functional>

namespace dlock::schedule {

using Time = std::chrono::sys_seconds;

// How far a zone's clocks are ahead of UTC at a time.
using Offsets = std::function<std::chrono::seconds(Time)>;

// The instants at which Debian's cron would start a job. Pure. The calls throw a usage Error if the
// clocks skip every one of them.
class Ticks {
public:
  Ticks(Expression expression, Offsets offsets)
      : m_expression(std::move(expression)), m_offsets(std::move(offsets)) {}

  Time first_after(Time time) const;
  Time last_until(Time time) const;

  // The tick that a run belongs to, if its host's clock shows that time.
  Time of_start(Time time) const;

private:
  std::optional<Time> first_change(Time from, Time to) const;
  bool is_repeated(Time time) const;

  Expression m_expression;
  Offsets m_offsets;
};

} // namespace dlock::schedule
