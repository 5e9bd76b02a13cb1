-- Registers a reapkit worker, with the limits by which every sweeper will judge it.
--
-- input  the beat's, then lease_ms, crash_ms, threshold, its channel, its queues as JSON
-- reply  as a beat's
local record, registry, id, interval_ms, shared = read_beat()
local lease_ms, crash_ms, threshold, channel, queues = number(), number(), number(), arg(), arg()
permit('HSET', record, '', '')
-- Until a beat has seen the subscription, its absence must not look like a crash.
local reply = beat(record, registry, id, interval_ms, shared,
  { lease_ms = lease_ms, crash_ms = crash_ms, channel = channel, unseen = 2 })
redis.call('HSET', record, 'lease_ms', lease_ms, 'crash_ms', crash_ms, 'threshold', threshold,
  'channel', channel, 'queues', queues)
return reply
