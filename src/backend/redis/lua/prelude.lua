-- The files of this folder are joined in the order that embed.cmake gives, into a script for each
-- operation.
-- ARGV is a list of names and values; the reply has the same form.

-- In the order of Keys::all(). Readers' markers follow.
local key = {
  lock = KEYS[1],
  holds = KEYS[2],
  state = KEYS[3],
  history = KEYS[4],
  waiters = KEYS[5],
  exclusive_lane = KEYS[6],
  shared_lane = KEYS[7],
  nested_lane = KEYS[8],
  receipt = KEYS[9],
  fair_queue = KEYS[10],
  fair_deadlines = KEYS[11],
  counter = KEYS[12],
  permits = KEYS[13],
  marks = KEYS[14],
}

local request = {}
for i = 1, #ARGV, 2 do
  request[ARGV[i]] = ARGV[i + 1]
end

request.access = request.access or 'exclusive'
-- The lock's name as Redisson writes it inside other names.
local tag = string.sub(key.permits, 1, -1 - #':timeout')

local operations = {}
local has_marks = request.dedupe or request.min_hold or request.tick
-- Locals are quicker to reach than globals.
local try, type, tonumber, string, math = redis.pcall, type, tonumber, string, math
local now, now_us

local define_seldom, seldom_functions

-- The way to a function that a plain run without rivals does not need.
local function seldom()
  seldom_functions = seldom_functions or define_seldom()
  return seldom_functions
end

local function failed(reply)
  return type(reply) == 'table' and reply.err
end

-- Unlike redis.call, this names the command, which an operator needs to mend an ACL.
local function call(command, ...)
  local reply = try(command, ...)
  if type(reply) == 'table' and reply.err then
    error(reply.err .. ' (in ' .. command .. ')', 0)
  end
  return reply
end

local function refuse(reason)
  error('DLOCK ' .. reason, 0)
end

-- Lua would write a large number as 1.79e+15.
local function whole(number)
  return string.format('%.0f', number)
end

local function amount(name)
  return tonumber(request[name]) or 0
end

-- Adds who the caller is to a record. In stored records, `note` names the leftovers.
local function caller(record)
  record.owner, record.type, record.user, record.why = request.owner, request.type, request.user, request.why
  record.host, record.pid, record.command = request.host, amount('pid'), request.command
  return record
end

local function is_ours(owner)
  return string.sub(owner, 1, 6) == 'dlock-'
end

local function expire_at(name, time)
  call('pexpireat', name, whole(time))
end

-- Never shortens a key's life.
local function keep_until(name, time)
  local left = call('pttl', name)
  if left == -1 or (left >= 0 and now + left < time) then
    expire_at(name, time)
  end
end

local function load_record(name, field)
  local text = call('hget', name, field)
  return text and cjson.decode(text)
end

local sections = {}

-- Empty where INFO is denied.
local function info(section)
  sections[section] = sections[section] or try('info', section)
  return failed(sections[section]) and '' or sections[section]
end

-- A plain search, because a pattern tried at every byte is slow.
local function info_says(section, text)
  return string.find(info(section), text, 1, true) ~= nil
end

local function server_mode()
  return request.mode or info('server') == '' and 'unknown'
    or info_says('server', '_mode:cluster') and 'cluster' or 'standalone'
end

-- Java listens on sharded channels in a cluster. A denied publish must not fail the script.
local function publish(channel, message)
  local heard = tonumber(try('publish', channel, message)) or 1
  return heard + (server_mode() == 'cluster' and tonumber(try('spublish', channel, message)) or 0) > 0
end
