-- The three ways in which Redisson stores a hold. Each layout can tell whether a field is present
-- and live, add it, extend it, and cut it short to a time or, given none, remove it.

local layouts = { exclusive = {}, shared = {}, permit = {} }

-- Only the exclusive one is defined from the start.
local function layout_of(hold)
  return (hold.layout == 'exclusive' or seldom()) and layouts[hold.layout]
end

local function has_field(field)
  return try('hexists', key.lock, field) == 1
end

local is_freed_unheard

-- Java's reentrant and read/write locks listen on different channels. 0 wakes one waiter, even one
-- that is not yet asleep; 1 wakes all those that are.
local function delete_lock(for_readers)
  call('del', key.lock)
  local freeze = load_freeze()
  if freeze then
    return seldom().bar_lock(freeze)
  end
  local is_heard = publish('redisson_lock__channel:' .. tag, 0)
  if not publish('redisson_rwlock:' .. tag, for_readers and 1 or 0) then
    is_freed_unheard = not is_heard
  elseif for_readers then
    publish('redisson_rwlock:' .. tag, 0)
  end
end

layouts.exclusive.is_live = has_field

-- Without `mode`, Java's read and write locks would take the hash for a free one.
function layouts.exclusive.add(field)
  call('hset', key.lock, 'mode', 'write', field, 1)
end

function layouts.exclusive.extend(_, time)
  keep_until(key.lock, time)
end

function layouts.exclusive.cut(field, time)
  if not has_field(field) then
    return
  elseif time then
    expire_at(key.lock, time)
  else
    delete_lock(true)
  end
end

local k_java_watchdog = 30000

local function marker_name(field, number)
  return tag .. ':' .. field .. ':rwlock_timeout:' .. (number or 1)
end

local declared

-- Nil unless it is among KEYS, since some servers let a script touch no other key.
local function read_marker(field, number)
  if not declared then
    declared = {}
    for _, name in ipairs(KEYS) do
      declared[name] = name
    end
  end
  return declared[marker_name(field, number)]
end

local function marker_count(count)
  return math.min(tonumber(count) or 0, 1000)
end

-- The markers that the client should declare: those of readers without a record, or of all.
local function wanted_markers(of_all)
  local names = {}
  local fields = not request.declared and try('hget', key.lock, 'mode') == 'read'
    and call('hgetall', key.lock) or {}
  local lacks_records = #fields > 0 and call('hlen', key.holds) < #fields / 2 - 1
  for i = 1, #fields, 2 do
    if #names < 1000 and (of_all or not is_ours(fields[i])
        or lacks_records and call('hexists', key.holds, fields[i]) == 0) then
      for number = 1, marker_count(fields[i + 1]) do
        names[#names + 1] = not read_marker(fields[i], number) and marker_name(fields[i], number) or nil
      end
    end
  end
  return #names > 0 and { declare = names }
end

-- Nil if that cannot be told.
local function read_lease_left(field, count)
  local left = 0
  for number = 1, marker_count(count) do
    local marker = read_marker(field, number)
    if not marker then
      local hold = load_record(key.holds, field)
      return hold and math.max(hold.expires - now, 0) or nil
    end
    left = math.max(left, call('pttl', marker))
  end
  return left
end

function layouts.shared.is_live(field)
  local marker = read_marker(field)
  return has_field(field) and (not marker or call('exists', marker) == 1)
end

function layouts.shared.add(field)
  call('hset', key.lock, 'mode', 'read', field, 1)
  call('set', read_marker(field), 1)
end

function layouts.shared.extend(field, time)
  keep_until(read_marker(field), time)
  keep_until(key.lock, time)
end

function layouts.shared.cut(field, time)
  if read_marker(field) then
    expire_at(read_marker(field), time or 1)
  end
  if not has_field(field) then
    return
  end
  if not time and is_ours(field) then
    call('hdel', key.lock, field)
  end
  local longest = 0
  local fields = call('hgetall', key.lock)
  -- In a crowd, one reader that needs most of the lock's time is reason enough to leave it as it is.
  local enough = #fields > 64 and call('pttl', key.lock) * 3 / 4 or -1
  for i = 1, #fields, 2 do
    local left = fields[i] == field and (time or now) - now
      or read_lease_left(fields[i], fields[i + 1]) or call('pttl', key.lock)
    if left == 0 and is_ours(fields[i]) then
      call('hdel', key.lock, fields[i])
    elseif left == 0 and fields[i] ~= 'mode' and fields[i] ~= field then
      -- Redisson 3.52 lets a live reader's marker lapse if its client has other read locks, but
      -- still renews the hash.
      left = math.min(call('pttl', key.lock), k_java_watchdog)
    end
    longest = math.max(longest, left)
    if enough > 0 and longest > enough then
      return
    end
  end
  if longest > 0 then
    call('pexpire', key.lock, whole(longest))
  else
    delete_lock(false)
  end
end

-- How long a semaphore that dlock created outlives its permits, in case Java has joined unseen.
local k_counter_slack = 24 * 3600 * 1000

local function free_permits()
  return tonumber(try('get', key.lock))
end

local function owns_semaphore()
  return call('pttl', key.lock) > 0 and call('hexists', key.state, 'semaphore') == 1
end

local function create_semaphore(size)
  call('set', key.lock, size - call('zcard', key.permits), 'px', whole(k_counter_slack))
  call('hset', key.state, 'semaphore', 1)
end

-- A semaphore of ours goes with its last permit. One that Java is seen to use becomes Java's.
local function tidy_semaphore()
  if not owns_semaphore() then
    return
  end
  local members = call('zrange', key.permits, 0, 15)
  if #members == 0 then
    call('del', key.lock)
    call('hdel', key.state, 'semaphore')
  end
  for _, member in ipairs(members) do
    if not is_ours(member) then
      call('persist', key.lock)
      call('persist', key.permits)
      return call('hdel', key.state, 'semaphore')
    end
  end
end

local function return_permits(count)
  if count > 0 and free_permits() then
    publish('redisson_sc:' .. tag, math.max(call('incrby', key.lock, count), 0))
  end
end

local function reclaim_permits()
  return_permits(call('zremrangebyscore', key.permits, '-inf', whole(now)))
  tidy_semaphore()
end

function layouts.permit.is_live(member)
  return free_permits() ~= nil and (tonumber(call('zscore', key.permits, member)) or 0) > now
end

function layouts.permit.add(member)
  call('decr', key.lock)
  call('zadd', key.permits, whole(now), member)
end

function layouts.permit.extend(member, time)
  call('zadd', key.permits, 'xx', 'gt', whole(time), member)
  if owns_semaphore() then
    for _, name in ipairs({ key.lock, key.permits, key.state }) do
      keep_until(name, time + k_counter_slack)
    end
  end
end

function layouts.permit.cut(member, time)
  if time then
    call('zadd', key.permits, 'xx', whole(time), member)
  else
    return_permits(call('zrem', key.permits, member))
    reclaim_permits()
  end
end
