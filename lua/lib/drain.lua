-- Recovers a batch if it is still the left end of its list; another sweeper may have taken it.
-- Returns { the jobs left, the verdicts } and the new counts. No verdicts means that nothing moved.
local function drain(route, jobs, crash)
  local size, length = #jobs.payloads, redis.call('LLEN', route.list)
  if length < size or redis.call('LINDEX', route.list, '0') ~= jobs.payloads[1] then
    return { length, {} }
  end
  local found, expected = redis.call('LRANGE', route.list, '0', size - 1), jobs.payloads
  for i = 2, size do
    if found[i] ~= expected[i] then
      return { length, {} }
    end
  end
  permit('LTRIM', route.list, '0', '0')
  local verdicts, counts = recover(route, jobs, crash)
  redis.call('LTRIM', route.list, size, '-1')
  return { length - size, verdicts }, counts
end
