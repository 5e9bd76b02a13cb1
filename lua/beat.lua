-- Shows that a reapkit worker lives.
--
-- input  the beat's
-- reply  that of beat(), or nil if the owner has been declared dead
local record, registry, id, interval_ms, shared = read_beat()
local lease_ms, crash_ms, channel, unseen, dead_at =
  unpack(redis.call('HMGET', record, 'lease_ms', 'crash_ms', 'channel', 'unseen', 'dead_at'))
if not lease_ms or dead_at then
  return false
end
return beat(record, registry, id, interval_ms, shared,
  { lease_ms = tonumber(lease_ms), crash_ms = tonumber(crash_ms), channel = channel, unseen = tonumber(unseen) })
