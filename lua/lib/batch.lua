-- A batch is the left end of a private list: the newest claims go back first, so that the oldest
-- ends at the front of the queue.
local READ_AHEAD = 20

-- args  the most jobs, the bytes after which no job is added
local function read_batch(list, offset, length)
  local most_jobs, most_bytes = number(), number()
  local payloads, count, bytes, largest = {}, 0, 0, 0
  local stop = math.min(length, offset + most_jobs)
  while offset + count < stop do
    -- A job can only be weighed once it has been copied, so few are read ahead, and none past a large one.
    local ahead = count == 0 and 0 or math.min(READ_AHEAD, math.floor((most_bytes - bytes) / (largest + 1)))
    local first = offset + count
    local chunk = redis.call('LRANGE', list, first, math.min(first + ahead, stop - 1))
    for i = 1, #chunk do
      local payload = chunk[i]
      count, bytes = count + 1, bytes + #payload
      payloads[count] = payload
      if bytes >= most_bytes then
        return payloads
      elseif #payload > largest then
        largest = #payload
      end
    end
  end
  return payloads
end
