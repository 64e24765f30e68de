-- Under the volatile-* policies Redis evicts only keys that have an expiry. So where it may evict,
-- the dedupe mark, the tick mark and each minimum hold have a copy in a hash that has none.

local function never_evicts()
  return info_says('memory', 'maxmemory_policy:noeviction')
end

local function keep_mark(field, value, time)
  if never_evicts() then
    return
  end
  local marks, is_new = call('hgetall', key.marks), true
  for i = 1, #marks, 2 do
    if marks[i] == 'needed_until' then
      time, is_new = math.max(time, tonumber(marks[i + 1])), false
    elseif is_ours(marks[i]) and cjson.decode(marks[i + 1]).kept_until <= now then
      call('hdel', key.marks, marks[i])
    end
  end
  call('hset', key.marks, field, value, 'needed_until', whole(time))
  if is_new then
    call('hset', key.marks, 'creator', request.owner)
  end
end

-- Tells the run that created the hash when it is due to be cleared out.
local function with_due_time(reply)
  if has_marks then
    local marks = call('hmget', key.marks, 'creator', 'needed_until')
    reply.enlist = marks[1] == request.owner and marks[2]
  end
  return reply
end

local function dedupe_until()
  return math.max(tonumber(call('hget', key.state, 'dedupe_until')) or 0,
    tonumber(call('hget', key.marks, 'dedupe_until')) or 0)
end

local function set_dedupe_mark(time)
  call('hset', key.state, 'dedupe_until', whole(time))
  keep_until(key.state, time)
  call('hdel', key.marks, 'dedupe_until')
  keep_mark('dedupe_until', whole(time), time)
end

-- It counts while no later token has been given out, as by 0.1.
local function latest_dedupe_key()
  local mark = dedupe_until() > now
    and (load_record(key.state, 'dedupe_key') or load_record(key.marks, 'dedupe_key'))
  return mark and mark.token == (call('hget', key.state, 'token') or mark.token) and mark.value or nil
end

local function forget_dedupe_key()
  call('hdel', key.state, 'dedupe_key')
  call('hdel', key.marks, 'dedupe_key')
end

local function remember_success(hold)
  local time = now + amount('dedupe')
  set_dedupe_mark(time)
  forget_dedupe_key()
  if request.dedupe_key and not request.asked then
    local token = hold.token or call('hget', key.state, 'token')
    local text = cjson.encode({ token = token, value = request.dedupe_key })
    call('hset', key.state, 'dedupe_key', text)
    keep_mark('dedupe_key', text, time)
  end
end

-- The minimum holds that are missing from Redisson's keys.
local function evicted_holds()
  local holds, marks = {}, call('hgetall', key.marks)
  for i = 1, #marks, 2 do
    local hold = is_ours(marks[i]) and cjson.decode(marks[i + 1])
    if hold and hold.kept_until > now and not layout_of(hold).is_live(hold.field) then
      hold.finished, hold.expires = true, hold.kept_until
      holds[#holds + 1] = hold
    end
  end
  return holds
end

function operations.sweep()
  local time = call('hget', key.marks, 'needed_until')
  if time and tonumber(time) > now then
    return { needed_until = time }
  end
  local freeze = load_freeze()
  call('del', key.marks)
  if freeze then
    call('hset', key.marks, 'freeze', cjson.encode(freeze))
  end
  return { needed_until = freeze and freeze.ends and whole(freeze.ends) }
end

-- For the next two, the "lock" is the index: names, by when they are due. One that is being swept
-- is put off for a while, and has the half millisecond that tells it from one entered anew.
local k_sweep_patience = 60000.5

function operations.take_due()
  local names = call('zrangebyscore', key.lock, '-inf', whole(now), 'limit', 0, request.count)
  for _, name in ipairs(names) do
    call('zadd', key.lock, string.format('%.1f', now + k_sweep_patience), name)
  end
  return { names = names }
end

function operations.schedule()
  if request.time then
    call('zadd', key.lock, request.time, request.name)
  elseif (tonumber(call('zscore', key.lock, request.name)) or 0) % 1 > 0 then
    call('zrem', key.lock, request.name)
  end
  return {}
end
