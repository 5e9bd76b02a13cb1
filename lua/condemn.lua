-- Judges a reapkit worker by the limits that it registered, and declares it dead if it is. That is
-- final: from then on its beats and claims are refused, and its lists may be drained.
--
-- keys   the owner's record, its private lists
-- args   dry run, the time since the sweeper regained contact or ''
-- reply  { dead, for how long it has been silent, threshold, whether several jobs may have crashed together, the
--        length of each list }, or nil if it is not registered
local record, dry_run, steady_ms = key(), flag(), number()
local lease_ms, crash_ms, threshold, heard_at, due_at, server, excused_at, channel, unseen, dead_at, crowded =
  unpack(redis.call('HMGET', record, 'lease_ms', 'crash_ms', 'threshold', 'heard_at', 'due_at', 'server',
    'excused_at', 'channel', 'unseen', 'dead_at', 'crowded'))
if not heard_at then
  return false
end
local now = now_ms()

-- When the last outage ended, if the owner has not been heard from since.
local function outage_ended_at()
  local ended_at, current = tonumber(excused_at), server_id()
  if server ~= current then
    ended_at = now
    if not dry_run then
      redis.call('HSET', record, 'server', current, 'excused_at', now)
    end
  end
  if steady_ms and tonumber(heard_at) < now - steady_ms then
    ended_at = math.max(ended_at or 0, now - steady_ms)
  end
  return ended_at
end

-- A subscription that the owner's own last beats could not see proves nothing by being absent.
local function has_crashed()
  return tonumber(crash_ms) > 0 and now >= due_at + crash_ms and tonumber(unseen) <= 2
    and redis.call('PUBSUB', 'NUMSUB', channel)[2] == 0
end

local function is_dead()
  local ended_at = outage_ended_at()
  if ended_at then
    return now >= math.max(ended_at, tonumber(due_at)) + lease_ms
  end
  return now >= due_at + lease_ms or has_crashed()
end

local lengths, held = {}, 0
for i = 2, #KEYS do
  -- A list of the wrong type is reported when it is drained, and must not hold up the others.
  local found = redis.call('TYPE', KEYS[i]).ok
  lengths[i - 1] = found == 'list' and redis.call('LLEN', KEYS[i]) or found == 'none' and 0 or 1
  held = held + lengths[i - 1]
end

if not dead_at and is_dead() then
  -- Another worker of its process may have been running a job too.
  local shared = redis.call('HGET', record, 'shared') == '1'
  dead_at, crowded = now, (held > 1 or shared) and '1' or '0'
  if not dry_run then
    redis.call('HSET', record, 'dead_at', dead_at, 'crowded', crowded)
  end
end
return { dead_at and 1 or 0, math.max(0, now - heard_at), tonumber(threshold), crowded == '1' and 1 or 0, lengths }
