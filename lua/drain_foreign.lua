-- Recovers a batch from another system's list, if its owner is still dead.
--
-- input  receipt, route, fence, jobs
-- reply  { the jobs left, verdicts }, or nil if the fence holds
local settled, record = open_receipt()
if settled then
  return settled
end
local route = read_route()
local state, _, forget_sighting = judge_foreign(route.list)
if state ~= 'dead' then
  return false
end

local reply, moved = drain(route, read_jobs())
if moved then
  record(reply)
end
if reply[1] == 0 then
  pcall(forget_sighting) -- jobs have moved, so the reply must get through
end
return reply
