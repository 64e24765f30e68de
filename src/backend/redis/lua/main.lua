-- A table with names becomes a list of names and values; false and nil are left out.
local function to_reply(value)
  if type(value) ~= 'table' then
    return value
  end
  local reply = {}
  for name, item in pairs(value) do
    if type(name) == 'number' then
      reply[name] = to_reply(item)
    elseif item then
      reply[#reply + 1] = name
      reply[#reply + 1] = to_reply(item)
    end
  end
  return reply
end

local function main()
  -- A pipelined script runs even if the SELECT before it failed.
  if request.db then
    call('select', request.db)
  end
  local time = call('time')
  now_us = time[1] * 1000000 + time[2]
  now = math.floor(now_us / 1000)
  return operations[request.op]()
end

local function run()
  local succeeded, result = pcall(main)
  return succeeded and to_reply(result) or { err = tostring(failed(result) or result) }
end
