-- Recovers one job of a live reapkit worker, counted.
--
-- input  receipt, route, the key of the last-run marks, one job
-- reply  { verdict }, or {} if it is gone
local settled, record = open_receipt()
if settled then
  return settled
end
local route = read_route()
route.last_runs = key()
return move_one(route, read_jobs(), record)
