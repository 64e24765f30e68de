-- What the client must know of the server before it trusts a grant or a renewal.
local function describe_server(reply, sections)
  if info_says('replication', 'role:slave') then
    error('READONLY this server is a replica', 0)
  end
  reply.info = info('replication')
  for _, section in ipairs(sections) do
    reply.info = reply.info .. (section and info(section) or '')
  end
  reply.mode = server_mode()
  return reply
end

-- The next two follow doctor's trial lock, of which nothing is to stay.
function operations.describe()
  call('del', key.state)
  return describe_server({}, { 'server', 'memory', 'stats', 'persistence' })
end

function operations.ring()
  publish(private_channel(request.owner), 0)
  return {}
end
