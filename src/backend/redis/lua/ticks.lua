-- A name's schedule and its latest tick. The fields are those of TickMark in lock/tick.hpp.

local tick_time = tonumber(request.tick)

-- A tick that is too far ahead was claimed while the server's own clock was wrong.
local function load_tick_mark()
  local mark = load_record(key.marks, 'tick') or load_record(key.state, 'tick')
  return mark and mark.kept_until > now and mark.time <= now + k_furthest_tick and mark or nil
end

local function save_tick_mark(mark, is_start)
  local text = cjson.encode(mark)
  call('hset', key.state, 'tick', text)
  keep_until(key.state, mark.kept_until)
  if call('hdel', key.marks, 'tick') == 1 or is_start then
    keep_mark('tick', text, mark.kept_until)
  end
end

-- The mark, if the caller has a tick. One inside the run that has the tick is an ordinary claim.
local function meet_tick_mark()
  local mark = tick_time and load_tick_mark()
  if mark and mark.owner and string.find(request.ancestors or '', mark.owner, 1, true) then
    tick_time, mark = nil, nil
  end
  return mark
end

-- A zone's rule changes with the law.
local function sets_zone(mark)
  return not mark or request.zone_is_chosen or request.zone and request.zone == mark.zone
end

-- The client can tell whether another zone has the same ticks, and then comes again.
local function tick_refusal(mark)
  if tick_time and tick_time > now + k_furthest_tick then
    return { result = 'tick_is_ahead', now = now }
  elseif not sets_zone(mark) and mark.zone_rule ~= request.zone_rule
      and mark.zone_rule ~= request.twin_zone then
    return { result = 'other_zone', zone = mark.zone, zone_rule = mark.zone_rule }
  end
end

local function has_succeeded(mark)
  return mark.outcome == 'ran' or mark.outcome == 'deduplicated'
end

local function tick_has_started(mark)
  return mark and tick_time == mark.time and mark.starts > 0
end

local function tick_is_over(mark)
  return mark and (tick_time <= mark.closed or tick_time < mark.time and mark.starts > 0
    or tick_has_started(mark) and (has_succeeded(mark) or mark.starts >= amount('attempts')))
end

local function with_schedule(mark)
  local zone = sets_zone(mark) and request or mark
  mark = mark or { time = tick_time, closed = 0, expected = tick_time, gaps = {}, kept_until = 0, starts = 0 }
  -- A tick that is overdue stays so.
  if (mark.expression ~= request.expression or mark.zone_rule ~= zone.zone_rule) and mark.expected > now then
    mark.expected = tick_is_over(mark) and amount('next_tick') or tick_time
  end
  mark.expression, mark.zone, mark.zone_rule = request.expression, zone.zone, zone.zone_rule
  mark.kept_until = math.max(mark.kept_until, now + amount('kept_for'))
  return mark
end

-- With every final answer, so that a schedule counts from its first run.
local function note_schedule(mark)
  if tick_time then
    save_tick_mark(with_schedule(mark), true)
  end
end

local function start_tick(mark)
  if tick_time then
    mark = with_schedule(mark)
    if mark.time ~= tick_time then
      mark.closed = mark.starts > 0 and mark.time or mark.closed
      mark.time, mark.starts = tick_time, 0
    end
    mark.outcome = mark.starts > 0 and mark.outcome or nil
    mark.starts, mark.owner, mark.host = mark.starts + 1, request.owner, request.host
    save_tick_mark(mark, true)
  end
end

-- For the last start only. A success counts even if its lease has lapsed since.
local function finish_tick(outcome)
  local mark = tick_time and load_tick_mark()
  if not mark or mark.owner ~= request.owner then
    return
  elseif outcome == 'cancelled' then
    mark.starts = mark.starts - 1
  else
    mark.outcome = outcome
  end
  if has_succeeded(mark) then
    if mark.expected < mark.time then
      table.insert(mark.gaps, 1, { mark.expected, mark.time })
      mark.gaps[k_gaps_remembered + 1] = nil
    end
    mark.expected = math.max(mark.expected, amount('next_tick'))
  end
  mark.owner = nil
  save_tick_mark(mark)
end

-- Lets the last tick run again.
local function reopen_tick()
  local mark = load_tick_mark()
  if request.forget then
    call('hdel', key.state, 'tick')
    call('hdel', key.marks, 'tick')
  elseif mark then
    mark.outcome = mark.owner and 'lost' or mark.outcome
    mark.owner, mark.starts = nil, 0
    save_tick_mark(mark)
  end
end
