-- Recovers the rightmost copy of one payload. Returns { its verdict }, or {} if it is gone.
local function move_one(route, jobs, record)
  local payload = jobs.payloads[1]
  expect_type(route.list, 'list')
  if not redis.call('LPOS', route.list, payload, 'RANK', '-1') then
    return {}
  end
  permit('LREM', route.list, '-1', '')
  local verdicts = recover(route, jobs)
  redis.call('LREM', route.list, '-1', payload)
  return record(verdicts)
end
