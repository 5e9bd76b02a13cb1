-- Removes a finished job from its private list, and clears its count.
--
-- keys   the receipt's, the private list, the job's counter, after a run alone the last-run marks
-- args   the receipt's, the payload
-- reply  1, or 0 if the job had been taken from this owner
local settled, record = open_receipt()
if settled then
  return settled
end
local list, counter, last_runs, payload = key(), key(), key(), arg()
if redis.call('LREM', list, '-1', payload) == 0 then
  return 0
end
record(1)
redis.call('DEL', counter)
if last_runs then
  redis.call('SREM', last_runs, redis.sha1hex(payload))
end
return 1
