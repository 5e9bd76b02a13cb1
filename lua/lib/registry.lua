-- The registry scores each reapkit worker by when it is next worth a look.

local function next_overdue_in(registry, now)
  local earliest = redis.call('ZRANGE', registry, '0', '0', 'WITHSCORES')[2]
  return earliest and math.max(0, earliest - now) or false
end

-- keys  the owner's record, the registry
-- args  the owner, the time to its next beat, whether its process has other workers
local function read_beat()
  return key(), key(), arg(), number(), arg()
end

-- Silence is counted from when the next beat is due, so an owner is never judged early.
-- Returns { Redis's time, the time until any owner is overdue, beats in a row without the subscription }.
local function beat(record, registry, id, interval_ms, shared, owner)
  local now, limit_ms, unseen = now_ms(), owner.lease_ms, 0
  if owner.crash_ms > 0 then
    limit_ms = math.min(limit_ms, owner.crash_ms)
    if redis.call('PUBSUB', 'NUMSUB', owner.channel)[2] == 0 then
      unseen = owner.unseen + 1
    end
  end
  local server, due = server_id(), now + interval_ms
  redis.call('ZADD', registry, due + limit_ms, id)
  redis.call('HSET', record, 'heard_at', now, 'due_at', due, 'server', server, 'unseen', unseen, 'excused_at', '',
    'shared', shared)
  return { now, next_overdue_in(registry, now), unseen }
end
