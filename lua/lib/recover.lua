-- Puts judged jobs where they belong. The caller removes them from their private list afterwards.
local KEPT_MS = '259200000' -- 72 hours: counts, last-run marks and death notices
local DIGITS = { '1', '2', '3', '4' } -- Redis is slow to format a Lua number

-- keys  private list, public queue, dead set, death notices
-- args  threshold, dead_max_jobs or '', dead_timeout_ms or '', the queue's name, the owner or ''
local function read_route()
  local route = { list = key(), queue = key(), dead = key(), notices = key() }
  route.threshold, route.dead_max_jobs, route.dead_timeout_ms = number(), number(), number()
  route.queue_name, route.owner = arg(), arg()
  return route
end

local function check_burial(route)
  permit('ZADD', route.dead, '0', '')
  permit('XADD', route.notices, '*', '', '')
  permit('PEXPIRE', route.notices, KEPT_MS)
  if route.dead_timeout_ms then
    permit('ZREMRANGEBYSCORE', route.dead, '0', '0')
  end
  if route.dead_max_jobs then
    permit('ZREMRANGEBYRANK', route.dead, '0', '0')
  end
end

local function bury(route, payloads, counts, now)
  local died_at = string.format('%.3f', now / 1000)
  for i, payload in ipairs(payloads) do
    redis.call('XADD', route.notices, 'MINID', now - KEPT_MS, '*', 'payload', payload, 'queue', route.queue_name,
      'owner', route.owner, 'count', counts[i], 'died_at', died_at)
    redis.call('ZADD', route.dead, died_at, payload)
  end
  redis.call('PEXPIRE', route.notices, KEPT_MS)
  if route.dead_timeout_ms then
    redis.call('ZREMRANGEBYSCORE', route.dead, '-inf', '(' .. (now - route.dead_timeout_ms) / 1000)
  end
  if route.dead_max_jobs then
    redis.call('ZREMRANGEBYRANK', route.dead, 0, -route.dead_max_jobs - 1)
  end
end

-- For reapkit's workers: marks the jobs whose next run is their last, so that it is taken alone.
local function mark_last_runs(route, jobs, verdicts)
  for i, count in ipairs(verdicts) do
    if count < 0 then
      redis.call('SREM', route.last_runs, redis.sha1hex(jobs.payloads[i]))
    elseif count >= route.threshold then
      redis.call('SADD', route.last_runs, redis.sha1hex(jobs.payloads[i]))
      redis.call('PEXPIRE', route.last_runs, KEPT_MS)
    end
  end
end

-- Splits jobs by verdict, and raises if a key that they go to has the wrong type.
local function sort_out(route, jobs, verdicts)
  local requeued, killed, kill_counts = jobs.payloads, {}, {}
  if math.min(unpack(verdicts)) < 0 then
    requeued = {}
    for i, count in ipairs(verdicts) do
      if count < 0 then
        table.insert(killed, jobs.payloads[i])
        table.insert(kill_counts, -count)
      else
        table.insert(requeued, jobs.payloads[i])
      end
    end
  end
  if requeued[1] then
    expect_type(route.queue, 'list')
  end
  if killed[1] then
    expect_type(route.dead, 'zset')
    expect_type(route.notices, 'stream')
  end
  return requeued, killed, kill_counts
end

-- The last job given ends at the very front of the queue.
local function recover(route, jobs, crash)
  local verdicts, counts = judge(jobs, route.threshold, crash)
  local requeued, killed, kill_counts = sort_out(route, jobs, verdicts)
  if requeued[1] then
    permit('RPUSH', route.queue, '')
  end
  local now
  if killed[1] then
    check_burial(route)
    now = now_ms()
  end
  if jobs.counter_keys[1] then
    permit('SET', jobs.counter_keys[1], '')
  end

  if route.last_runs then
    mark_last_runs(route, jobs, verdicts)
  end
  for counter, count in pairs(counts) do
    redis.call('SET', counter, DIGITS[count] or count, 'PX', KEPT_MS)
  end
  if killed[1] then
    bury(route, killed, kill_counts, now)
  end
  if requeued[1] then
    redis.call('RPUSH', route.queue, unpack(requeued))
  end
  return verdicts, counts
end
