-- Shows that a reapkit worker lives.
--
-- keys   the owner's record, the registry
-- args   the owner, the time to its next beat
-- reply  that of beat(), or nil if the owner has been declared dead
local record, registry, id, interval_ms = key(), key(), arg(), number()
local lease_ms, crash_ms, channel, unseen, dead_at =
  unpack(redis.call('HMGET', record, 'lease_ms', 'crash_ms', 'channel', 'unseen', 'dead_at'))
if not lease_ms or dead_at then
  return false
end
return beat(record, registry, id, interval_ms,
  { lease_ms = tonumber(lease_ms), crash_ms = tonumber(crash_ms), channel = channel, unseen = tonumber(unseen) })
