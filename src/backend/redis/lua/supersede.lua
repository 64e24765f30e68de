-- Of the runs that supersede, only the one that started last may wait or be granted the lock.

local function rank(started)
  return started > now + k_clock_doubt and 0 or started
end

local function newer_run()
  local newest = load_record(key.state, 'newest')
  local lead = newest and rank(newest.since) - rank(amount('started')) or -1
  return (lead > 0 or lead == 0 and newest.owner > request.owner) and newest or nil
end

-- Each older one was woken when the next came, so there is only one to wake.
local function become_newest()
  local last = load_record(key.state, 'newest')
  if not last or last.owner ~= request.owner then
    call('hset', key.state, 'newest', cjson.encode(caller({ since = amount('started') })))
    keep_until(key.state, now + math.max(amount('history'), k_newest_kept))
    if last then
      summon(last.owner)
    end
  end
end

local function displace_holders()
  for _, hold in ipairs(all_holds()) do
    if hold.yields and is_running(hold) and not hold.revoked then
      tell_to_stop(hold)
    end
  end
end
