function operations.freeze()
  local wanted = wanted_markers()
  if wanted then
    return wanted
  end
  require_primary()
  local kind = require_kind()
  local before = describe_lock(kind)
  local freeze = before.freeze
  local ends = request.length and now + amount('length')
  local gain = (ends or 2 ^ 53) - (freeze and (freeze.ends or 2 ^ 53) or 0)
  if gain > 0 or gain == 0 and request.note then
    freeze = { by = request.by, note = request.note, since = now, ends = ends }
  end
  call('hset', key.marks, 'freeze', cjson.encode(freeze))
  if kind == 'none' then
    bar_lock(freeze)
  end
  before.enlist = freeze.ends and whole(freeze.ends)
  return describe_server(before, { 'memory', 'stats' })
end

-- Java's fair waiters have reckoned their deadlines from the barrier's expiry, and a dead one would
-- hold the others up until then.
local function recall_fair_deadlines()
  for place, owner in ipairs(call('lrange', key.fair_queue, 0, -1)) do
    call('zadd', key.fair_deadlines, 'xx', 'lt', whole(now + place * k_java_allowance), owner)
  end
end

function operations.thaw()
  local wanted = wanted_markers()
  if wanted then
    return wanted
  end
  require_primary()
  local before = describe_lock(require_kind())
  call('hdel', key.marks, 'freeze')
  if is_barred then
    is_barred = false
    recall_fair_deadlines()
    delete_lock(true)
  end
  wake_next()
  return before
end
