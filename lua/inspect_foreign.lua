-- Judges the owner of another system's list, and keeps the first sighting of a missing heartbeat.
--
-- input  the list's key, fence, batch
-- reply  { state, for how long it has been missing, the list's length, a dead owner's first batch }
local list = key()
local state, missing_ms, forget_sighting = judge_foreign(list)
if state == 'public' then
  return { state, 0, 0, {} }
end

local found = redis.call('TYPE', list).ok
if found ~= 'list' then
  forget_sighting()
  return found == 'none' and { state, 0, 0, {} } or wrong_type(list, 'list', found)
end
local length = redis.call('LLEN', list)
return { state, missing_ms, length, state == 'dead' and read_batch(list, 0, length) or {} }
