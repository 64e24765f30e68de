-- A freeze lies among the marks, which have no expiry. Java and 0.1 know none of those, so a frozen
-- lock that is free is barred for them by a hold of nobody's.

local k_barrier = 'dlock-frozen'
-- Java needs every lock to have an expiry.
local k_barrier_lifetime = 3650 * 86400000
local is_barred

local function load_freeze()
  local freeze = load_record(key.marks, 'freeze')
  if freeze and (not freeze.ends or freeze.ends > now) then
    return freeze
  end
  return is_barred and { since = now, ends = now + call('pttl', key.lock) } or nil
end

local function bar_lock(freeze)
  call('hset', key.lock, 'mode', 'write', k_barrier, 1)
  expire_at(key.lock, freeze.ends or now + k_barrier_lifetime)
end
