-- A batch is the left end of a private list: the newest claims go back first, so that the oldest
-- ends at the front of the queue.
local LIGHT_LIST_JOBS, LIGHT_LIST_BYTES = 50000, 8 * 1024 * 1024

-- The size of a list that is too light to hide much in any range of it, else nil. Servers may refuse to tell.
local function light_size(list, length)
  -- Asked first, since a refusal would go to the ACL log. Asking fails if the command is renamed.
  local _, permitted = pcall(redis.acl_check_cmd, 'MEMORY', 'USAGE', list)
  local size = permitted == true and length <= LIGHT_LIST_JOBS and redis.pcall('MEMORY', 'USAGE', list, 'SAMPLES', '0')
  return type(size) == 'number' and size <= LIGHT_LIST_BYTES and size or nil
end

-- args  the most jobs, the bytes after which no job is added
local function read_batch(list, offset, length)
  local most_jobs, most_bytes = number(), number()
  local count = math.min(most_jobs, length - offset)
  -- LRANGE is faster, but copies any number of large jobs before they can be weighed.
  local size, range = count > 1 and light_size(list, length), nil
  if size then
    count = math.min(count, math.ceil(most_bytes * length / size))
    range = redis.call('LRANGE', list, offset, offset + count - 1)
  end

  local payloads, bytes = {}, 0
  for i = 1, count do
    payloads[i] = range and range[i] or redis.call('LINDEX', list, offset + i - 1)
    bytes = bytes + #payloads[i]
    if bytes >= most_bytes then
      break
    end
  end
  return payloads
end
