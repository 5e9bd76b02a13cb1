-- A batch is the left end of a private list: the newest claims go back first, so that the oldest
-- ends at the front of the queue.

-- args  the most jobs, the bytes after which no job is added
local function read_batch(list, offset, length)
  local most_jobs, most_bytes = number(), number()
  local payloads, bytes = {}, 0
  -- One by one, since LRANGE would copy any number of large jobs before they could be weighed.
  for i = 1, math.min(most_jobs, length - offset) do
    local payload = redis.call('LINDEX', list, offset + i - 1)
    payloads[i], bytes = payload, bytes + #payload
    if bytes >= most_bytes then
      break
    end
  end
  return payloads
end
