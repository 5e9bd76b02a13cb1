local function now_ms()
  local time = redis.call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

-- Changes when Redis restarts or fails over, and when a Cluster slot moves.
local function server_id()
  return redis.call('INFO', 'replication'):match('master_replid:(%x+)')
end
