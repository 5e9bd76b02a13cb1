-- Registers a reapkit worker, with the limits by which every sweeper will judge it.
--
-- keys   the owner's record, the registry
-- args   the owner, the time to its next beat, lease_ms, crash_ms, threshold, its channel, its queues as JSON
-- reply  as a beat's
local record, registry, id, interval_ms = key(), key(), arg(), number()
local lease_ms, crash_ms, threshold, channel, queues = number(), number(), number(), arg(), arg()
permit('HSET', record, '', '')
-- Until a beat has seen the subscription, its absence must not look like a crash.
local reply = beat(record, registry, id, interval_ms,
  { lease_ms = lease_ms, crash_ms = crash_ms, channel = channel, unseen = 2 })
redis.call('HSET', record, 'lease_ms', lease_ms, 'crash_ms', crash_ms, 'threshold', threshold,
  'channel', channel, 'queues', queues)
return reply
