-- dlock's waiters. Each has a record that its attempts keep alive, and a ticket in one of three
-- lanes: exclusive, shared (readers and permits), and nested runs waiting for a sibling.

local k_queue_lifetime = 10000
-- A waiter that takes offers can come more seldom: if it is dead, it mostly holds others up only for
-- as long as its offer lasts.
local k_slowest_with_offers = 8000

local function live_waiter(owner)
  local waiter = load_record(key.waiters, owner)
  return waiter and waiter.expires > now and waiter
end

local function private_channel(owner)
  return 'redisson_lock__channel:' .. tag .. ':' .. owner
end

local function leave_fair_queue(owner)
  call('zrem', key.fair_deadlines, owner)
  call('lrem', key.fair_queue, 1, owner)
end

local function drop_waiter(owner, waiter)
  waiter = waiter or load_record(key.waiters, owner)
  call('hdel', key.waiters, owner)
  for _, lane in ipairs(waiter and { waiter.lane } or { 'exclusive', 'shared', 'nested' }) do
    call('zrem', key[lane .. '_lane'], owner)
  end
  if not waiter or waiter.type == 'fair' then
    leave_fair_queue(owner)
  end
end

-- Wakes a waiter, or drops it and returns false if it is dead. One that was killed has lost its
-- subscription long before its heartbeat runs out.
local function summon(owner, waiter)
  waiter = waiter or live_waiter(owner)
  if waiter and (try('publish', private_channel(owner), 0) ~= 0 or not waiter.listening) then
    return true
  end
  drop_waiter(owner)
  return false
end

local function waiter_at(lane, index)
  local entry = call('zrange', lane, index, index, 'withscores')
  return entry[1], tonumber(entry[2])
end

local function first_waiter(lane)
  while true do
    local owner, ticket = waiter_at(lane, 0)
    local waiter = owner and live_waiter(owner)
    if waiter or not owner then
      return owner, ticket, waiter
    end
    drop_waiter(owner)
    call('zrem', lane, owner)
  end
end

local function has_waiter_before(lane, ticket)
  local _, first = first_waiter(lane)
  return first and first < (ticket or now_us)
end

local function wake_lane(lane, most, before)
  local woken = 0
  while woken < most do
    local owner, ticket = waiter_at(lane, woken)
    if not owner or (before and ticket > before) then
      break
    elseif summon(owner) then
      woken = woken + 1
    else
      call('zrem', lane, owner)
    end
  end
  return woken
end

-- Wakes whoever is next: one writer, or the readers ahead of it, or a waiter for each free permit.
-- Returns the writer, if that is who it was.
local function wake_next()
  local woken
  if call('exists', key.waiters) == 1 then
    wake_lane(key.nested_lane, math.huge)
    local _, _, sharer = first_waiter(key.shared_lane)
    local most = sharer and sharer.permits and math.max(free_permits() or sharer.permits, 1)
    repeat
      local writer, ticket, waiter = first_waiter(key.exclusive_lane)
      local woke_sharers = sharer and wake_lane(key.shared_lane, most or math.huge, ticket) > 0
      woken = not woke_sharers and writer and summon(writer, waiter) and waiter
    until woke_sharers or not writer or woken
  end
  -- The first Java waiter is woken even behind ours, which may be dead: it has no timer but the
  -- lease that it last saw.
  for _, owner in ipairs(call('lrange', key.fair_queue, 0, 7)) do
    if not is_ours(owner) then
      publish(private_channel(owner), 0)
      break
    elseif not live_waiter(owner) then
      drop_waiter(owner)
      leave_fair_queue(owner)
    end
  end
  return woken
end

-- Joins the lane, or stays in it. Returns the place from 1, the ticket, and when to come again.
local function stay_queued(lane, previous)
  local name = key[lane .. '_lane']
  local ticket = previous and previous.ticket or request.ticket or whole(now_us)
  if previous and previous.lane ~= lane then
    drop_waiter(request.owner)
  end
  call('zadd', name, ticket, request.owner)
  local place = call('zrank', name, request.owner) + 1
  local heartbeat = math.min(math.max(place * k_heartbeat_per_place, k_heartbeat),
    request.takes_offer and k_slowest_with_offers or k_slowest_heartbeat)
  call('hset', key.waiters, request.owner, cjson.encode(caller({
    lane = lane, ticket = ticket, permits = tonumber(request.permits), listening = request.listening,
    since = math.floor(ticket / 1000), expires = now + heartbeat + k_heartbeat_slack,
    terms = request.takes_offer and { serial = request.serial, asked = now, lease = amount('lease'), fenced = request.fenced },
  })))
  call('pexpire', name, k_queue_lifetime)
  call('pexpire', key.waiters, k_queue_lifetime)
  return place, ticket, heartbeat
end

-- Returns whether the waiter was the first of its lane, on whom the others relied.
local function leave_queue(waiter)
  local was_first = waiter and call('zrank', key[waiter.lane .. '_lane'], request.owner) == 0
  if waiter or request.ticket then
    drop_waiter(request.owner, waiter)
  end
  return was_first
end
