-- A name's counters and last runs.

local function count(retention, increments)
  if retention > 0 then
    for name, increment in pairs(increments) do
      if increment ~= 0 then
        call('hincrby', key.state, name, whole(increment))
      end
    end
    keep_until(key.state, now + retention)
  end
end

local function remember_run(hold, outcome, ended, status, waited)
  if hold.history == 0 or hold.recorded then
    return
  end
  local held = math.max(ended - hold.since, 0)
  call('lpush', key.history, cjson.encode({
    started = hold.since, host = hold.host, command = hold.command, token = hold.token,
    waited = waited, held = held, outcome = outcome, status = status,
  }))
  call('ltrim', key.history, 0, k_runs_remembered - 1)
  keep_until(key.history, now + hold.history)
  local increments = { finished = 1, waited = waited, held = held }
  if outcome == 'ran' then
    call('hset', key.state, 'last_success', whole(now))
  elseif outcome ~= 'ended' then
    increments[outcome == 'lost' and 'lost' or 'failed'] = 1
  end
  count(hold.history, increments)
end
