-- Runs nested in a job that was killed cannot release for themselves.
local function drop_descendants(hold)
  for _, other in ipairs(all_holds()) do
    if other.host == hold.host and not other.finished
        and string.find(other.ancestors or '', hold.owner, 1, true) then
      call('hdel', key.holds, other.owner)
      call('hdel', key.marks, other.owner)
      trim_field(other)
    end
  end
end

local function take_result(hold, held)
  local outcome = request.outcome
  local finished = outcome == 'ran' or outcome == 'failed' or outcome == 'ended'
  remember_run(hold, finished and not held and 'lost' or outcome, now,
    outcome ~= 'ended' and amount('status') or nil, amount('waited'))
  finish_tick(finished and hold.revoked and 'lost' or outcome)
  if held and outcome == 'ran' and request.dedupe and not hold.recorded then
    seldom().remember_success(hold)
  elseif outcome ~= 'ran' and not hold.recorded then
    forget_dedupe_key()
  end
end

local function after_result(reply)
  return with_due_time(request.describe and seldom().describe_server(reply, {}) or reply)
end

function operations.record()
  require_primary()
  local hold = own_hold()
  if is_running(hold) and not hold.revoked then
    confirm_offer(hold)
    take_result(hold, true)
    hold.recorded, hold.note = true, request.leftovers
    save_hold(hold)
  end
  return standing(hold, after_result({}))
end

local function end_hold(hold)
  local held = is_intact(hold) and not hold.revoked
  if request.outcome == 'cancelled' then
    count(hold.history, { acquired = -1 })
    finish_tick('cancelled')
  elseif not request.recorded then
    confirm_offer(hold)
    take_result(hold, held)
  end
  if held and request.used_turn and hold.kept_until > now then
    hold.finished, hold.expires, hold.note = true, hold.kept_until, nil
    save_hold(hold)
  else
    call('hdel', key.holds, hold.owner)
  end
  if request.tree_killed then
    seldom().drop_descendants(hold)
  end
  trim_field(hold)
  return held
end

-- Its minimum hold stays, as if the run had never come back.
local function end_vanished_hold(hold)
  hold.recorded = hold.recorded or request.recorded
  remember_as_lost(hold)
  hold.vanished = nil
  if is_intact(hold) then
    save_hold(hold)
  else
    call('hdel', key.holds, hold.owner)
  end
  trim_field(hold)
end

-- For a run whose hold has lapsed, or has been released before.
local function end_late(hold)
  if request.offer and request.outcome ~= 'cancelled' and (not hold or hold.offered) then
    remember_lapsed_offer()
  end
  if request.outcome == 'cancelled' and (not hold or hold.vanished) then
    forget_lapsed_grant()
  elseif hold and hold.vanished then
    end_vanished_hold(hold)
  end
  finish_tick(request.outcome)
end

local function make_way(ends, held)
  local woken = (leave_queue(load_record(key.waiters, request.owner)) or ends) and wake_next()
  -- One whose job never started may not have waited for a forgotten holder to stop.
  if woken and ends and held and request.outcome ~= 'cancelled' then
    offer_lock(woken)
  end
end

-- A run that gives a name back may take it again, before a delayed copy of that request arrives.
local function is_overtaken(hold)
  return math.max(read_receipt() or 0, hold and tonumber(hold.serial) or 0) > amount('serial')
end

function operations.release()
  local wanted = request.access == 'shared' and seldom().wanted_markers()
  if wanted then
    return wanted
  end
  require_primary()
  local hold = own_hold()
  if request.outcome == 'cancelled' and seldom().is_overtaken(hold) then
    return {}
  end
  local ends, held = hold and (hold.vanished or not hold.finished), nil
  if hold and not hold.finished then
    held = end_hold(hold)
  else
    seldom().end_late(hold)
    held = not ends and select(2, seldom().read_receipt()) == request.caller
  end
  if not request.used_turn and not (hold and hold.finished) then
    call('hdel', key.marks, request.owner)
  end
  if call('exists', key.waiters, key.fair_queue) > 0 then
    seldom().make_way(ends, held)
  end
  write_receipt(held and request.caller or '')
  return after_result({ held = held })
end
