-- Who holds a lock, Java's clients included.

-- The fields of a hash, or some of them. HSCAN keeps a large hash that is no lock cheap to see.
local function hash_fields(name, sample)
  return sample and call('hscan', name, 0, 'count', 16)[2] or call('hgetall', name)
end

local function looks_like_lock()
  local expires = call('pttl', key.lock) ~= -1
  local fields = hash_fields(key.lock, true)
  for i = 1, #fields, 2 do
    local is_count = string.match(fields[i + 1], '^%d+$')
    local is_mode = fields[i] == 'mode' and (fields[i + 1] == 'read' or fields[i + 1] == 'write')
    if not is_mode and not (is_count and (expires or string.find(fields[i], '^[%x-]+:%d+'))) then
      return false
    end
  end
  return true
end

-- 'none', 'lock' or 'semaphore'; otherwise nil and the key's Redis type.
local function stored_kind()
  local stored = call('type', key.lock).ok
  is_barred = stored == 'hash' and has_field(k_barrier)
  if stored == 'none' or is_barred then
    return 'none'
  elseif stored == 'hash' and looks_like_lock() then
    return 'lock'
  elseif stored == 'string' and call('strlen', key.lock) < 12
      and string.match(call('get', key.lock), '^-?%d+$') then
    return 'semaphore'
  end
  return nil, stored
end

local function require_kind()
  local kind, stored = stored_kind()
  return kind or refuse('is a Redis ' .. stored .. ' that is not a lock; choose another name or prefix')
end

local function hex(bytes)
  return (string.gsub(bytes, '.', function(byte) return string.format('%02x', string.byte(byte)) end))
end

local function foreign_permits(holders, sample)
  local members = call('zrangebyscore', key.permits, '(' .. whole(now), '+inf', 'withscores',
    'limit', 0, sample and 16 or -1)
  for i = 1, #members, 2 do
    if call('hexists', key.holds, members[i]) == 0 then
      holders[#holders + 1] = {
        owner = is_ours(members[i]) and members[i] or hex(members[i]), field = members[i],
        type = 'semaphore', layout = 'permit', expires = tonumber(members[i + 1]),
      }
    end
  end
end

local function foreign_fields(holders, sample)
  local mode = call('hget', key.lock, 'mode')
  local fields = hash_fields(key.lock, sample)
  for i = 1, #fields, 2 do
    local writer = string.match(fields[i], '^(.*):write$')
    local owner = writer or fields[i]
    if owner ~= 'mode' and call('hexists', key.holds, owner) == 0 then
      local reads = mode and not writer and not (mode == 'write' and is_ours(owner))
      local left = reads and read_lease_left(owner, fields[i + 1]) or 0
      if left > 0 or not (reads and is_ours(owner)) then
        left = left > 0 and left or call('pttl', key.lock)
        holders[#holders + 1] = {
          owner = owner, field = fields[i], layout = reads and 'shared' or 'exclusive',
          type = reads and 'read' or writer and 'write' or 'reentrant',
          expires = left >= 0 and now + left or nil,
        }
      end
    end
  end
end

-- dlock's holders, oldest first, then the others, which have no `since`. Given `sample`, only a
-- few of a great many.
local function list_holders(kind, sample)
  local holders, shown = {}, {}
  local records = hash_fields(key.holds, sample)
  for i = 2, #records, 2 do
    local hold = read_hold(records[i])
    if is_intact(hold) then
      holders[#holders + 1] = hold
      shown[hold.field] = true
    end
  end
  for _, hold in ipairs(evicted_holds()) do
    holders[#holders + 1] = hold
  end
  table.sort(holders, function(a, b) return a.since < b.since end)
  local others = {}
  if kind == 'semaphore' then
    foreign_permits(others, sample)
  elseif kind == 'lock' then
    foreign_fields(others, sample)
  end
  for _, other in ipairs(others) do
    holders[#holders + 1] = not shown[other.field] and other or nil
  end
  return holders
end
