-- How often jobs have been recovered so far. It writes nothing.
--
-- keys   their counters
-- reply  counts
local counts = {}
for i, value in ipairs(KEYS[1] and redis.call('MGET', unpack(KEYS)) or {}) do
  counts[i] = stored_count(value)
end
return counts
