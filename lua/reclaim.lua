-- Moves one copy of a payload from a private list to its queue or to the dead set.
--
-- input  receipt, route, one job
-- reply  { verdict }, or {} if it is gone
local settled, record = open_receipt()
if settled then
  return settled
end
local route = read_route()
return move_one(route, read_jobs(), record)
