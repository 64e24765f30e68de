-- A release hands a free lock to the next waiter as an offer: a hold that lasts no longer than that
-- one's place would have, since it may be stopped or cut off. An offer keeps no history, and so is no
-- run for any version, until its owner is heard from.

local function confirm_offer(hold)
  if hold.offered then
    hold.offered, hold.history = nil, amount('history')
    count(hold.history, { acquired = 1 })
  end
end

-- A job that began on an offer and could not confirm it was a run all the same.
local function remember_lapsed_offer()
  if not select(2, read_receipt()) and not find_lost_run() then
    local hold = new_hold()
    hold.token, hold.since = request.offer, math.min(math.floor(request.offer / 1000), now)
    count(hold.history, { acquired = 1 })
    remember_run(hold, 'lost', now, nil, amount('waited'))
  end
end

-- For a caller that is still waiting, and so is subject to what an operator has done since.
local function drop_overruled_offer()
  local hold = request.ticket and load_hold(request.owner)
  if hold and hold.offered and (hold.revoked or load_freeze()) then
    call('hdel', key.holds, hold.owner)
    trim_field(hold)
  end
end

-- Java's waiters must see the lock free, a new token would void a dedupe key, and only a client can
-- wait for replicas.
local function may_offer(waiter)
  local head = call('lindex', key.fair_queue, 0)
  local is_next = head == waiter.owner or waiter.type ~= 'fair' and (not head or is_ours(head))
  return is_next and call('exists', key.holds, key.marks) == 0 and call('hexists', key.state, 'dedupe_key') == 0
    and info_says('replication', 'role:master') and info_says('replication', 'connected_slaves:0')
end

-- The message is the serial of the request that it answers, the token, the time from that request to
-- the offer, and the offer's length.
local function offer_lock(waiter)
  local terms = waiter.terms
  local is_overdue = waiter.expires - now < k_heartbeat_slack
  if not (is_freed_unheard and terms and not is_overdue and may_offer(waiter)) then
    return
  end
  local span = math.min(terms.lease, waiter.expires - now, k_heartbeat + k_heartbeat_slack)
  -- take() reads nothing else of the caller's.
  local own = request
  request = waiter
  request.access, request.offered = 'exclusive', true
  request.fenced, request.lease, request.serial = terms.fenced, span, terms.serial
  -- What keeps the waiter out is for the waiter to hear.
  local is_taken, hold = pcall(take)
  request = own
  if is_taken then
    drop_waiter(waiter.owner, waiter)
    try('publish', private_channel(waiter.owner),
      table.concat({ terms.serial, hold.token, now - terms.asked, span }, ' '))
  end
end

-- In place of a second attempt, by a waiter that has just subscribed. With another still ahead of it,
-- it has missed no summons.
function operations.listen()
  local waiter = live_waiter(request.owner)
  local is_behind = waiter and (call('zrank', key.exclusive_lane, request.owner) or 0) > 0
  return { retry_in = is_behind and select(3, stay_queued('exclusive', waiter)) }
end
