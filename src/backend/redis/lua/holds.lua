-- dlock's record of each hold. Nested runs share the field of the outermost, which stays in
-- Redisson's key for as long as any of their records is live.

local function is_intact(hold)
  return hold.expires > now and layout_of(hold).is_live(hold.field)
end

-- Once its lease is over a hold is finished, though its minimum may keep the lock.
local function read_hold(text)
  local hold = text and cjson.decode(text)
  if hold and not hold.finished and (hold.leased_until or now) < now then
    hold.finished, hold.vanished, hold.note = true, true, nil
  end
  return hold
end

local function load_hold(owner)
  return read_hold(call('hget', key.holds, owner))
end

-- For a hold that ends without a word from its run.
local function remember_as_lost(hold)
  if hold.vanished or not hold.finished then
    remember_run(hold, 'lost', math.min(now, hold.leased_until or now), nil, 0)
  end
end

local function is_running(hold)
  return hold and not hold.finished and is_intact(hold)
end

local function all_holds()
  local holds = {}
  for i, text in ipairs(call('hvals', key.holds)) do
    holds[i] = read_hold(text)
  end
  return holds
end

local function save_hold(hold)
  call('hset', key.holds, hold.owner, cjson.encode(hold))
  -- A running hold's record outlasts it, so that a holder that vanished reaches the history.
  keep_until(key.holds, hold.expires + (hold.finished and 0 or hold.history))
end

local function new_hold()
  return caller({
    layout = request.access, field = request.type == 'write' and request.owner .. ':write' or request.owner,
    ancestors = request.ancestors, history = amount('history'), unguarded = request.unguarded,
    several = request.several, offered = request.offered, tick = tonumber(request.tick),
    since = now, expires = now + 1, kept_until = now + amount('min_hold'),
  })
end

-- A run's receipt has the serial of its last acquire or release, and so turns away an acquire that
-- is repeated or delayed. After a release it also names the caller to whom the lock was still held.
local function read_receipt()
  local serial, releaser = string.match(call('get', key.receipt) or '', '^(%d+)(.*)')
  return tonumber(serial), releaser ~= '' and releaser and string.sub(releaser, 2)
end

local function write_receipt(releaser)
  call('set', key.receipt, request.serial .. (releaser and ' ' .. releaser or ''), 'px', 30000)
end

-- Redisson's key decides who holds the lock, so a record that was evicted is made anew.
local function restored_hold()
  local hold = new_hold()
  hold.kept_until = now
  if not is_intact(hold) or select(2, read_receipt()) then
    return nil
  end
  -- The field may stay for a nested run, after this one's hold has ended.
  for _, other in ipairs(all_holds()) do
    if other.field == hold.field then
      return nil
    end
  end
  return hold
end

local function own_hold()
  return load_hold(request.owner) or seldom().restored_hold()
end

local function extend_hold(hold)
  hold.leased_until = math.max(hold.leased_until or 0, now + amount('lease'))
  hold.expires = math.max(hold.leased_until, hold.kept_until)
  hold.note = request.leftovers
  layout_of(hold).extend(hold.field, hold.expires)
  save_hold(hold)
end

-- After a record was removed or shortened, lets its field last only as long as the records do.
local function trim_field(hold)
  local last
  -- Readers share no field, and there can be a great many of them.
  local records = hold.layout == 'shared' and { load_hold(hold.owner) or nil }
  for _, other in ipairs(records or all_holds()) do
    if other.field == hold.field and other.expires > (last or now) then
      last = other.expires
    end
  end
  layout_of(hold).cut(hold.field, last)
end

local function note_revoker(hold)
  hold.revoked_by, hold.revoked_for = request.by, request.note
end

local function tell_to_stop(hold)
  -- The added millisecond changes Redisson's key, which tells a tracking holder to look.
  hold.revoked, hold.expires, hold.kept_until = true, hold.leased_until + 1, now
  hold.revoked_now = hold.revoked_now or request.now
  note_revoker(hold)
  call('hdel', key.marks, hold.owner)
  save_hold(hold)
  trim_field(hold)
end

-- Returns the records that are still good.
local function drop_broken_holds()
  local kept = {}
  for _, hold in ipairs(all_holds()) do
    if is_intact(hold) then
      kept[#kept + 1] = hold
    else
      call('hdel', key.holds, hold.owner)
      remember_as_lost(hold)
      -- Its key was deleted under it, and it has not yet said that its job is gone.
      if not hold.finished and hold.expires > now then
        call('hset', key.state, 'settle_until', whole(now + k_settle))
      end
    end
  end
  return kept
end

-- A grant that lapsed before its job could start is no run.
local function forget_lapsed_grant()
  local hold = load_hold(request.owner)
  if is_running(hold) then
    return
  elseif hold then
    call('hdel', key.holds, hold.owner)
    trim_field(hold)
    count(hold.history, { acquired = -1 })
  else
    forget_lost_run()
  end
  finish_tick('cancelled')
  call('hdel', key.marks, request.owner)
end
