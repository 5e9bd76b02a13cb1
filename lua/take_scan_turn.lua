-- Lets one process of the fleet scan for a layout's lists in each interval.
--
-- keys   the turn
-- args   scan_interval_ms
-- reply  0 if the turn is the caller's, else the time until the next
local turn, interval_ms = key(), number()
local left_ms = redis.call('PTTL', turn)
if left_ms > 0 then
  return math.min(left_ms, interval_ms)
end
redis.call('SET', turn, '', 'PX', interval_ms)
return 0
