-- A release hands a free lock to the next waiter as an offer: a hold that lasts only as long as that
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
    hold.token, hold.since = request.offer, math.floor(request.offer / 1000)
    count(hold.history, { acquired = 1 })
    remember_run(hold, 'lost', now, nil, 0)
  end
end

-- Java's waiters must see the lock free, and only a client can wait for replicas.
local function may_offer(waiter)
  local head = call('lindex', key.fair_queue, 0)
  local is_next = head == waiter.owner or waiter.type ~= 'fair' and (not head or is_ours(head))
  return is_next and call('exists', key.holds, key.marks) == 0
    and info_says('replication', 'role:master') and info_says('replication', 'connected_slaves:0')
end

-- The message names the request that it answers, from whose sending the waiter counts its lease.
local function offer_lock(waiter)
  local terms = waiter.terms
  local span = terms and math.min(terms.lease, waiter.expires - terms.asked)
  if not (is_freed_unheard and span and now - terms.asked < span / 3 and may_offer(waiter)) then
    return
  end
  local own = request
  request = waiter
  request.access, request.offered = 'exclusive', true
  request.fenced, request.lease = terms.fenced, terms.asked + span - now
  -- What keeps the waiter out is for the waiter to hear.
  local is_taken, hold = pcall(take)
  request = own
  if is_taken then
    drop_waiter(waiter.owner, waiter)
    try('publish', private_channel(waiter.owner), terms.serial .. ' ' .. hold.token .. ' ' .. whole(span))
  end
end
