local function list_waiters()
  local waiters, listed = {}, {}
  for _, owner in ipairs(call('lrange', key.fair_queue, 0, -1)) do
    listed[owner] = true
    waiters[#waiters + 1] = live_waiter(owner)
      or not is_ours(owner) and { owner = owner, type = 'fair' } or nil
  end
  local others = {}
  for _, text in ipairs(call('hvals', key.waiters)) do
    local waiter = cjson.decode(text)
    others[#others + 1] = waiter.expires > now and not listed[waiter.owner] and waiter or nil
  end
  table.sort(others, function(a, b) return tonumber(a.ticket) < tonumber(b.ticket) end)
  for _, waiter in ipairs(others) do
    waiters[#waiters + 1] = waiter
  end
  return waiters
end

local function describe_lock(kind)
  local reply = { now = now, holders = list_holders(kind), waiters = list_waiters(), history = {} }
  -- One of ours that nobody holds is about to go.
  reply.permits = kind == 'semaphore' and (#reply.holders > 0 or not owns_semaphore())
    and free_permits() + call('zcard', key.permits)
  reply.state, reply.dedupe_until = call('hgetall', key.state), dedupe_until()
  reply.tick_mark, reply.dedupe_key, reply.freeze = load_tick_mark(), latest_dedupe_key(), load_freeze()
  local has_runs = not request.listing or request.runs or reply.tick_mark
  for i, text in ipairs(has_runs and call('lrange', key.history, 0, -1) or {}) do
    reply.history[i] = cjson.decode(text)
  end
  -- Those that no later run has written down yet.
  reply.vanished = {}
  for _, hold in ipairs(all_holds()) do
    if hold.vanished and hold.history > 0 and not hold.recorded then
      reply.vanished[#reply.vanished + 1] = run_of(hold, 'lost', hold.leased_until, nil, 0)
    end
  end
  return reply
end

function operations.inspect()
  return wanted_markers() or describe_lock(request.listing and (stored_kind() or 'none') or require_kind())
end
