-- A replica that is still catching up must not report a hold as lost, and PEXPIRE is a write that
-- a full server accepts. After one write, a script may make any other.
local function require_primary()
  call('pexpire', key.receipt, 30000)
end

-- It ends with reads of Redisson's keys, because a read is what arms client tracking.
local function standing(hold)
  if not hold or not is_intact(hold) then
    require_primary()
    return 'lost'
  end
  return hold.revoked and 'revoked' or 'held'
end

function operations.renew()
  require_primary()
  local hold = own_hold()
  local reply = describe_server({})
  if standing(hold) == 'held' then
    extend_hold(hold)
  end
  reply.standing = standing(hold)
  return reply
end

function operations.check()
  local hold = own_hold()
  -- A Java reader's renewal sets the lock's expiry to its own lease, which may be the shorter.
  if hold and hold.layout == 'shared' and is_intact(hold) then
    keep_until(key.lock, hold.expires - 1)
  end
  return { standing = standing(hold), sharers = call('hlen', key.holds) }
end
