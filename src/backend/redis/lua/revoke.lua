local function is_redisson_owner(holder)
  return holder.layout == 'permit' or is_ours(holder.owner)
    or string.match(holder.owner, '^%x+%-%x+%-%x+%-%x+%-%x+:%d+$')
end

local function delete_foreign_hold(holder)
  if holder.layout == 'shared' then
    for number = 2, marker_count(call('hget', key.lock, holder.field)) do
      if read_marker(holder.field, number) then
        call('del', read_marker(holder.field, number))
      end
    end
  end
  layout_of(holder).cut(holder.field)
  if holder.layout == 'shared' then
    call('hdel', key.lock, holder.field)
  end
end

local function revoke_hold(holder)
  local hold = holder.since and load_hold(holder.owner)
  if hold and not hold.finished and not hold.unguarded then
    return tell_to_stop(hold)
  end
  call('hdel', key.marks, holder.owner)
  if hold then
    if not hold.finished then
      note_revoker(hold)
    end
    remember_as_lost(hold)
    call('hdel', key.holds, hold.owner)
    trim_field(hold)
  elseif not is_ours(holder.owner) then
    delete_foreign_hold(holder)
  end
end

function operations.revoke()
  local wanted = wanted_markers(true)
  if wanted then
    return wanted
  end
  require_primary()
  local before = describe_lock(require_kind())
  for _, holder in ipairs(before.holders) do
    if not is_redisson_owner(holder) then
      refuse('has a field that no lock client wrote, so it was left alone; check the name')
    end
  end
  if not request.owner then
    call('hdel', key.state, 'dedupe_until')
    call('hdel', key.marks, 'dedupe_until')
    reopen_tick()
  end
  for _, holder in ipairs(before.holders) do
    if holder.owner == (request.owner or holder.owner) then
      revoke_hold(holder)
    end
  end
  wake_next()
  return before
end
