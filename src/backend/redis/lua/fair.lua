-- Fair waiters also stand in Redisson's own queue, which sets one order for Java and dlock.

-- Each Java acquisition lowers every deadline in the queue by up to this much.
local k_java_allowance = 300000
local k_fair_grace = 5000
local k_java_head_patience = 10000
local k_fair_window = 64

-- A waiter that was dropped while alive goes back ahead of those that came after it.
local function restore_fair_place(ticket)
  if call('zscore', key.fair_deadlines, request.owner) then
    return
  end
  call('zadd', key.fair_deadlines, whole(now + k_fair_grace), request.owner)
  call('lrem', key.fair_queue, 0, request.owner)
  for _, owner in ipairs(call('lrange', key.fair_queue, 0, k_fair_window - 1)) do
    local other = is_ours(owner) and load_record(key.waiters, owner)
    if not other or tonumber(other.ticket) > ticket then
      return call('linsert', key.fair_queue, 'before', owner, request.owner)
    end
  end
  call('rpush', key.fair_queue, request.owner)
end

local function stay_in_fair_queue(heartbeat)
  if not call('zscore', key.fair_deadlines, request.owner) then
    call('rpush', key.fair_queue, request.owner)
  end
  local window = call('lrange', key.fair_queue, 0, k_fair_window - 1)
  local java_waiters, java_ahead = 0, nil
  for _, owner in ipairs(window) do
    if owner == request.owner then
      java_ahead = java_waiters
    elseif not is_ours(owner) then
      java_waiters = java_waiters + 1
    end
  end
  local lifetime = heartbeat + k_fair_grace + (java_ahead or java_waiters) * k_java_allowance
  call('zadd', key.fair_deadlines, whole(now + lifetime), request.owner)
  for _, name in ipairs({ key.fair_queue, key.fair_deadlines }) do
    -- Java expects its queue never to expire, and may join it after our last visit.
    if java_waiters > 0 then
      call('persist', name)
    else
      call('pexpire', name, 3600000)
    end
  end
  -- Java would wait out a dead waiter's deadline, which can be minutes away.
  for _, owner in ipairs(java_waiters > 0 and window or {}) do
    if is_ours(owner) and not live_waiter(owner) then
      leave_fair_queue(owner)
    end
  end
end

-- A Java waiter has no heartbeat. It is dead once it has left a free lock alone for long enough.
local function java_head_is_dead(head)
  local deadline = call('zscore', key.fair_deadlines, head) or '0'
  if not publish(private_channel(head), 0) and tonumber(deadline) <= now then
    return true
  end
  local mark = head .. ' ' .. deadline
  local stalled = call('hmget', key.state, 'stalled_head', 'stalled_since')
  if stalled[1] == mark then
    return now - tonumber(stalled[2]) >= k_java_head_patience
  end
  call('hset', key.state, 'stalled_head', mark, 'stalled_since', whole(now))
  keep_until(key.state, now + k_java_allowance)
  return false
end

-- For a free lock: whether nobody alive is ahead of the caller.
local function is_fair_turn()
  while true do
    local head = call('lindex', key.fair_queue, 0)
    if not head or head == request.owner then
      return true
    elseif is_ours(head) and summon(head) or not is_ours(head) and not java_head_is_dead(head) then
      return false
    end
    leave_fair_queue(head)
  end
end
