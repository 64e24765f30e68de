-- What a grant writes, once it has been decided.

local function lowest_free_slot(holds)
  local taken, slot = {}, 0
  for _, hold in ipairs(holds) do
    taken[hold.slot or -1] = true
  end
  while taken[slot] do
    slot = slot + 1
  end
  return slot
end

-- Tokens follow the clock, so they keep rising when the last one is lost.
local function next_token()
  local last = tonumber(call('hget', key.state, 'token')) or 0
  if request.fenced then
    local counter = tonumber(call('get', key.counter) or 0)
    if not counter or counter >= 2 ^ 53 - 1 then
      refuse('has a fencing counter that is not a number below 2^53; delete ' .. key.counter)
    end
    last = math.max(last, counter)
  end
  return whole(math.max(last + 1, now_us))
end

-- Also for a repeat, since the job has not started yet.
local function begin_hold(hold)
  hold.since, hold.kept_until, hold.serial = now, now + amount('min_hold'), request.serial
  extend_hold(hold)
  if request.min_hold then
    seldom().keep_mark(hold.owner, cjson.encode(hold), hold.kept_until)
  end
end

-- Without a `kind`, the lock is known to be free and to have no records.
local function take(kind, parent)
  local hold = new_hold()
  hold.yields = not parent and not request.unguarded and request.displace or nil
  forget_dedupe_key()
  if parent and parent.layout ~= 'shared' then
    -- The same token, so that the job around this one can go on using its own.
    hold.layout, hold.field = parent.layout, parent.field
    hold.token, hold.slot = parent.token, parent.slot
  else
    hold.token = next_token()
    call('hset', key.state, 'token', hold.token)
    keep_until(key.state, now + math.max(amount('lease'), hold.history))
    if request.fenced then
      call('set', key.counter, hold.token)
    end
    local others = (kind == 'none' or request.permits) and seldom().drop_broken_holds()
    hold.slot = request.permits and seldom().lowest_free_slot(others)
    if request.permits and kind == 'none' then
      seldom().create_semaphore(amount('permits'))
    end
    layout_of(hold).add(hold.field)
  end
  begin_hold(hold)
  count(hold.history, { acquired = 1 })
  return hold
end
