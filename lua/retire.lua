-- Removes a reapkit worker's registration, but only if its lists are empty. A worker that closes
-- first gives its jobs back, uncounted. It can be run again at any time.
--
-- keys   the owner's record, the registry, the last-run turn; for each queue: public, private, set aside
-- args   the owner, whether it is closing (else it must have been declared dead), the most moves,
--        the previous reply if there was one
-- reply  nil if it is gone or not to be retired; else, for each queue, the jobs set aside that are left
local record, registry, turn = key(), key(), key()
local id, closing, moves_left = arg(), flag(), number()
local heard_at, dead_at = unpack(redis.call('HMGET', record, 'heard_at', 'dead_at'))
if heard_at and not dead_at and not closing then
  return false
end

local failure
local function give_back(list, queue)
  while moves_left > 0 do
    local moved = redis.pcall('LMOVE', list, queue, 'LEFT', 'RIGHT')
    if type(moved) == 'table' then
      failure = { err = moved.err .. ' (moving from ' .. list .. ' to ' .. queue .. ')' }
    end
    if type(moved) ~= 'string' then
      return
    end
    moves_left = moves_left - 1 - math.floor(#moved / 1024)
  end
end

local function length(list)
  return tonumber(redis.pcall('LLEN', list)) or 0
end

local still_held, left_aside = 0, {}
for i = 1, (#KEYS - 3) / 3 do
  local queue, list, set_aside, left_before = key(), key(), key(), number()
  if closing then
    give_back(list, queue)
  end
  -- This may be the queue's last worker. If the list has grown it is not, and would never finish.
  if left_before and length(set_aside) > left_before then
    left_aside[i] = 0
  else
    give_back(set_aside, queue)
    left_aside[i] = length(set_aside)
  end
  still_held = still_held + redis.call('EXISTS', list)
end
if redis.call('GET', turn) == id then
  redis.call('DEL', turn)
end

if moves_left <= 0 then
  return left_aside
elseif failure then
  return failure
elseif still_held == 0 then
  redis.call('DEL', record)
  redis.call('ZREM', registry, id)
end
return false
