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

local function run_of(hold, outcome, ended, status, waited)
  return {
    started = hold.since, host = hold.host, command = hold.command, token = hold.token,
    waited = waited, held = math.max(ended - hold.since, 0), outcome = outcome, status = status,
    tick = hold.tick, user = hold.user, why = hold.why, revoked_by = hold.revoked_by, revoked_for = hold.revoked_for,
    owner = not status and outcome == 'lost' and hold.owner or nil,
  }
end

local function remember_run(hold, outcome, ended, status, waited)
  if hold.history == 0 or hold.recorded then
    return
  end
  local run = run_of(hold, outcome, ended, status, waited)
  call('lpush', key.history, cjson.encode(run))
  call('ltrim', key.history, 0, k_runs_remembered - 1)
  keep_until(key.history, now + hold.history)
  local increments = { finished = 1, waited = waited, held = run.held }
  if outcome == 'ran' then
    call('hset', key.state, 'last_success', whole(now))
  elseif outcome ~= 'ended' then
    increments[outcome == 'lost' and 'lost' or 'failed'] = 1
  end
  count(hold.history, increments)
end

-- The caller's, if another has written it down.
local function find_lost_run()
  for _, text in ipairs(call('lrange', key.history, 0, -1)) do
    local run = string.find(text, request.owner, 1, true) and cjson.decode(text)
    if run and run.owner == request.owner then
      return run, text
    end
  end
end

-- For a grant that never had a job.
local function forget_lost_run()
  local run, text = find_lost_run()
  if run then
    call('lrem', key.history, 1, text)
    count(amount('history'), { acquired = -1, finished = -1, lost = -1, held = -run.held })
  end
end
