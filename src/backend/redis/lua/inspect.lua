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
  reply.tick_mark = load_tick_mark()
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

local function is_redisson_owner(holder)
  return holder.layout == 'permit' or is_ours(holder.owner)
    or string.match(holder.owner, '^%x+%-%x+%-%x+%-%x+%-%x+:%d+$')
end

local function delete_foreign_hold(holder)
  if holder.layout == 'shared' then
    for number = 2, marker_count(call('hget', key.lock, holder.field)) do
      if read_marker(holder.field, number) then
        call('del', read_marker(holder.field, number))
      end
    end
  end
  layouts[holder.layout].cut(holder.field)
  if holder.layout == 'shared' then
    call('hdel', key.lock, holder.field)
  end
end

local function revoke_hold(holder)
  local hold = holder.since and load_hold(holder.owner)
  call('hdel', key.marks, holder.owner)
  if hold and not hold.finished and not hold.unguarded then
    -- The added millisecond changes Redisson's key, which tells a tracking holder to look.
    hold.revoked, hold.expires, hold.kept_until = true, hold.leased_until + 1, now
    hold.revoked_by, hold.revoked_for = request.by, request.note
    hold.revoked_now = hold.revoked_now or request.now
    save_hold(hold)
    trim_field(hold)
  elseif hold then
    remember_as_lost(hold)
    call('hdel', key.holds, hold.owner)
    trim_field(hold)
  elseif not is_ours(holder.owner) then
    delete_foreign_hold(holder)
  end
end

function operations.revoke()
  local wanted = wanted_markers(true)
  if wanted then
    return wanted
  end
  require_primary()
  local before = describe_lock(require_kind())
  for _, holder in ipairs(before.holders) do
    if not is_redisson_owner(holder) then
      refuse('has a field that no lock client wrote, so it was left alone; check the name')
    end
  end
  if not request.owner then
    call('hdel', key.state, 'dedupe_until')
    call('hdel', key.marks, 'dedupe_until')
    reopen_tick()
  end
  for _, holder in ipairs(before.holders) do
    if holder.owner == (request.owner or holder.owner) then
      revoke_hold(holder)
    end
  end
  wake_next()
  return before
end
