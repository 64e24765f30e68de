-- A replica that is still catching up must not report a hold as lost, and HDEL is a write that
-- a full server accepts. After one write, a script may make any other.
local function require_primary()
  call('hdel', key.state, '')
end

-- The run around a revoked one stops both in good order, by its own settings.
local function is_stopped_from_outside(hold)
  for owner in string.gmatch(hold.revoked_now and '' or hold.ancestors or '', '[^,]+') do
    local outer = load_hold(owner)
    if outer and outer.revoked and outer.host == hold.host and outer.expires > now then
      return true
    end
  end
end

-- It ends with reads of Redisson's keys, because a read is what arms client tracking.
local function standing(hold, reply)
  if not is_running(hold) then
    require_primary()
    reply.standing = 'lost'
  elseif hold.revoked and not is_stopped_from_outside(hold) then
    reply.standing = 'revoked'
    reply.by, reply.note, reply.now = hold.revoked_by, hold.revoked_for, hold.revoked_now
  else
    reply.standing = 'held'
  end
  return reply
end

function operations.renew()
  require_primary()
  local hold = own_hold()
  local reply = describe_server({}, {})
  if is_running(hold) then
    confirm_offer(hold)
    extend_hold(hold)
  end
  return standing(hold, reply)
end

function operations.check()
  local hold = own_hold()
  -- A Java reader's renewal sets the lock's expiry, and before 4.4 every reader's, to its own lease.
  -- The slack keeps the script's own run time from looking like that.
  if is_running(hold) and hold.layout == 'shared' then
    layouts.shared.extend(hold.field, hold.expires - 20)
  end
  return standing(hold, { sharers = call('hlen', key.holds) })
end
