-- Runs nested in a job that was killed cannot release for themselves.
local function drop_descendants(hold)
  for _, other in ipairs(all_holds()) do
    if other.host == hold.host and not other.finished
        and string.find(other.ancestors or '', hold.owner, 1, true) then
      call('hdel', key.holds, other.owner)
      trim_field(other)
    end
  end
end

local function take_result(hold, held)
  local outcome = request.outcome
  local finished = outcome == 'ran' or outcome == 'failed' or outcome == 'ended'
  remember_run(hold, finished and not held and 'lost' or outcome, now,
    outcome ~= 'ended' and amount('status') or nil, amount('waited'))
  if held and outcome == 'ran' and request.dedupe and not hold.recorded then
    call('hset', key.state, 'dedupe_until', whole(now + amount('dedupe')))
    keep_until(key.state, now + amount('dedupe'))
  end
end

function operations.record()
  require_primary()
  local hold = own_hold()
  if hold and is_intact(hold) and not hold.revoked then
    take_result(hold, true)
    hold.recorded, hold.note = true, request.note
    save_hold(hold)
  end
  return standing(hold, {})
end

local function end_hold(hold, held)
  if request.outcome == 'cancelled' then
    count(hold.history, { acquired = -1 })
  elseif not request.recorded then
    take_result(hold, held)
  end
  if held and request.used_turn and hold.kept_until > now then
    hold.finished, hold.expires, hold.note = true, hold.kept_until, nil
    save_hold(hold)
  else
    call('hdel', key.holds, hold.owner)
  end
  if request.tree_killed then
    drop_descendants(hold)
  end
  trim_field(hold)
end

function operations.release()
  require_primary()
  local hold = own_hold()
  local ends, held = hold and not hold.finished, nil
  if ends then
    held = is_intact(hold) and not hold.revoked
    end_hold(hold, held)
  else
    held = select(2, read_receipt()) == request.caller
  end
  if leave_queue(load_record(key.waiters, request.owner)) or ends then
    wake_next()
  end
  write_receipt(held and request.caller or '')
  return { held = held }
end
