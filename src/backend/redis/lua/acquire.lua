local function describe_granter()
  return describe_server({}, { 'server', has_marks and 'memory', has_marks and not never_evicts() and 'stats' })
end

local function granted(reply, hold)
  reply.result = 'granted'
  reply.token = hold.token
  reply.slot = hold.slot
  reply.settle = math.max((tonumber(call('hget', key.state, 'settle_until')) or 0) - now, 0)
  return with_due_time(reply)
end

-- The key's kind, and unless that is 'none' its size: 0 for a lock.
local function kind_and_size()
  local kind = require_kind()
  if kind == 'semaphore' and (request.permits or owns_semaphore()) then
    reclaim_permits()
    -- A counter of ours has an expiry, and is too low if its permits have been evicted.
    if request.permits and call('pttl', key.lock) > 0 and free_permits() < amount('permits')
        and call('zcard', key.permits) == 0 and not never_evicts() then
      call('del', key.lock)
    end
    kind = stored_kind()
  end
  return kind, kind == 'lock' and 0 or kind == 'semaphore' and free_permits() + call('zcard', key.permits)
end

-- The innermost of the caller's ancestors that holds this lock, and the set of them all.
local function enclosing_hold()
  local parent, lineage = nil, {}
  for owner in string.gmatch(request.ancestors or '', '[^,]+') do
    local hold = load_hold(owner)
    parent, lineage[owner] = is_running(hold) and hold or parent, true
  end
  return parent, lineage
end

local function blocking_sibling(parent, lineage)
  for _, other in ipairs(all_holds()) do
    local shares = other.type == 'read' and request.type == 'read'
    if other.field == parent.field and other.expires > now and not lineage[other.owner]
        and not shares then
      return other
    end
  end
end

local function admits(kind, parent, ticket)
  local evicted = evicted_holds()
  if request.access == 'permit' then
    local free = free_permits() or amount('permits') - call('zcount', key.permits, now + 1, '+inf')
    for _, hold in ipairs(evicted) do
      free = free - (call('zscore', key.permits, hold.field) and 0 or 1)
    end
    return free > 0
  elseif evicted[1] and not (request.access == 'shared' and evicted[1].layout == 'shared') then
    return false
  elseif request.access == 'exclusive' then
    return kind == 'none' and (not request.fair or is_fair_turn())
  elseif kind ~= 'none' and call('hget', key.lock, 'mode') ~= 'read' then
    return false
  end
  -- A nested reader must not wait for a writer that waits for the reader around it.
  return parent ~= nil or not has_waiter_before(key.exclusive_lane, ticket)
end

local function time_to_expiry(kind, holder)
  if holder then
    return holder.expires - now
  elseif kind == 'semaphore' then
    return (select(2, waiter_at(key.permits, 0)) or math.huge) - now
  end
  local left = call('pttl', key.lock)
  -- Free, but promised to a waiter that may never come.
  return left == -2 and 200 or left == -1 and math.huge or left
end

local function turn_away(reply, counter, waiter)
  count(amount('history'), { [counter] = 1 })
  if leave_queue(waiter) then
    wake_next()
  end
  return with_due_time(reply)
end

local function busy(kind, sibling, freeze, waiter, mark)
  local holders = sibling and { sibling } or list_holders(kind, request.queue)
  local reply = {
    result = 'busy', now = now, holder = holders[1], holders = #holders, own_tick = tick_has_started(mark),
    freeze = freeze,
  }
  if not request.queue and not (request.stand_by and (reply.own_tick or not reply.holder and not freeze)) then
    note_schedule(mark)
    return turn_away(reply, 'busy', waiter)
  end
  local lane = sibling and 'nested' or request.access == 'exclusive' and 'exclusive' or 'shared'
  reply.place, reply.ticket, reply.retry_in = stay_queued(lane, waiter)
  if request.fair and not sibling then
    stay_in_fair_queue(reply.retry_in)
  end
  -- Expiry is silent and Java wakes nobody of ours, so the first in a lane watches for both.
  if reply.place == 1 or kind == 'none' and reply.retry_in == k_heartbeat then
    local left = freeze and (freeze.ends or math.huge) - now
      or time_to_expiry(kind, sibling or kind == 'none' and holders[1])
    reply.retry_in = math.max(math.min(reply.retry_in, left + 1), 1)
  end
  reply.public = reply.place == 1 and #holders > 0 and not holders[#holders].since
  -- Once for each connection, so that the waiter knows whether it may trust an offer.
  return request.mode and reply or describe_server(reply, { 'server' })
end

local function is_repeat()
  return request.dedupe and dedupe_until() > now
    and (not request.dedupe_key or request.dedupe_key == latest_dedupe_key())
end

local function skip_repeat(waiter, mark)
  -- One that 0.1 made, or made under another policy, has no copy yet.
  if call('hexists', key.marks, 'dedupe_until') == 0 then
    set_dedupe_mark(dedupe_until())
  end
  start_tick(mark)
  finish_tick('deduplicated')
  return turn_away({ result = 'deduplicated' }, 'deduplicated', waiter)
end

local function grant(kind, parent, waiter, mark)
  local reply = describe_granter()
  local hold = take(kind, parent)
  start_tick(mark)
  -- A waiter that no release of ours woke was the lookout, and hands that task on.
  if leave_queue(waiter) and (not request.summoned or request.public) then
    wake_next()
  end
  return granted(reply, hold)
end

-- For a caller that holds nothing, and whose tick, if any, is open.
local function decide(kind, waiter, mark)
  local parent, lineage = enclosing_hold()
  if parent and parent.type == 'read' and request.access == 'exclusive' then
    return { result = 'write_inside_read' }
  end
  local contends = request.supersede and not parent
  local newer = contends and newer_run()
  if newer then
    return turn_away({ result = 'busy', now = now, newer = newer }, 'busy', waiter)
  end
  local ticket = tonumber(waiter and waiter.ticket or request.ticket)
  local repeats = is_repeat()
  -- A run ahead may have another value, which would then be the latest.
  local defers = repeats and request.dedupe_key and not parent
    and (has_waiter_before(key.exclusive_lane, ticket) or has_waiter_before(key.shared_lane, ticket))
  local skips = repeats and not defers
  local enters = parent and parent.layout ~= 'shared'
  local sibling = enters and blocking_sibling(parent, lineage)
  local freeze = not parent and load_freeze()
  if freeze and kind == 'none' and not request.permits then
    bar_lock(freeze)
  end
  if request.fair and ticket and not parent then
    restore_fair_place(ticket)
  end
  local is_admitted = not (repeats or sibling or freeze) and (enters or admits(kind, parent, ticket))
  if contends and (skips or is_admitted or request.queue) then
    become_newest()
  end
  if skips then
    return skip_repeat(waiter, mark)
  elseif is_admitted then
    return grant(kind, parent, waiter, mark)
  elseif contends and request.displace and request.queue and not freeze then
    displace_holders()
  end
  return busy(kind, sibling, freeze, waiter, mark)
end

local function weigh_claim()
  if (read_receipt() or 0) >= amount('serial') then
    refuse('has had this request, or a later one')
  end
  -- The first write, so that a replica or a full server fails here instead of reporting it busy.
  write_receipt()
  if request.again then
    forget_lapsed_grant()
  end
  drop_overruled_offer()
  local kind, size = kind_and_size()
  if size and (size ~= amount('permits') or kind == 'semaphore' and not request.permits) then
    return { result = 'wrong_size', permits = kind == 'semaphore' and size }
  end
  local hold = kind ~= 'none' and own_hold()
  if is_running(hold) then
    local reply = describe_granter()
    hold.token = hold.token or call('hget', key.state, 'token') or next_token()
    confirm_offer(hold)
    begin_hold(hold)
    return granted(reply, hold)
  end
  local waiter = load_record(key.waiters, request.owner)
  local mark = meet_tick_mark()
  local refusal = tick_refusal(mark)
  if refusal then
    return refusal
  elseif tick_is_over(mark) then
    note_schedule(mark)
    return turn_away({ result = 'deduplicated' }, 'deduplicated', waiter)
  end
  return decide(kind, waiter, mark)
end

-- With none of these keys, weigh_claim() would grant a claim whose tick, if any, is open.
local function is_plainly_free()
  return request.access == 'exclusive' and not (request.dedupe or request.min_hold or request.supersede or request.again)
    and call('exists', key.lock, key.holds, key.waiters, key.fair_queue, key.marks, key.receipt) == 0
end

function operations.acquire()
  if not is_plainly_free() then
    return seldom().weigh_claim()
  end
  write_receipt()
  return granted(describe_granter(), take())
end

function operations.acquire_tick()
  local is_free = is_plainly_free()
  local mark = is_free and meet_tick_mark()
  if not is_free or tick_refusal(mark) or tick_is_over(mark) then
    return seldom().weigh_claim()
  end
  write_receipt()
  local reply, hold = describe_granter(), take()
  start_tick(mark)
  return granted(reply, hold)
end
