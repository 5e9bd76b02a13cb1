-- Recovers a batch from the list of a reapkit worker that has been declared dead.
--
-- input  receipt, route, the keys of the last-run marks and of the owner's record, jobs
-- reply  { the jobs left, verdicts }, or nil if the fence holds
local settled, record = open_receipt()
if settled then
  return settled
end
local route = read_route()
route.last_runs = key()
local owner = key()
local dead_at, crowded = unpack(redis.call('HMGET', owner, 'dead_at', 'crowded'))
if not dead_at then
  return false
end

permit('HSET', owner, '', '')
local jobs = read_jobs()
local reply, counts = drain(route, jobs, read_crash(owner, jobs, route.threshold, crowded == '1'))
if not counts then
  return reply
end
-- Kept with the owner, so that a copy in a later batch is not counted again.
for counter, count in pairs(counts) do
  redis.call('HSET', owner, counter, count)
end
return record(reply)
