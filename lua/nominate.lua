-- Names the reapkit workers that are overdue. In a routine round each goes to one sweeper and is
-- then hidden for a moment, so that a fleet's sweeps do not multiply with its size.
--
-- keys   the registry
-- args   whether this is a routine round, the most owners for one
-- reply  owners
local HIDDEN_MS = 500
local registry, routine, most, now = key(), flag(), arg(), now_ms()
if not routine then
  return redis.call('ZRANGE', registry, '-inf', now + HIDDEN_MS, 'BYSCORE')
end

local overdue = redis.call('ZRANGE', registry, '-inf', now, 'BYSCORE', 'LIMIT', '0', most)
for _, id in ipairs(overdue) do
  redis.call('ZADD', registry, now + HIDDEN_MS, id)
end
return overdue
