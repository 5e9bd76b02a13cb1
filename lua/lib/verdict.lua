-- Counts a recovery and decides between requeue and kill. It writes nothing.

-- Reads all that is left of the input.
--
-- keys  the counter of each job that has one
-- args  a string with '1' for each job that has a counter and '0' for each without, the payloads
local function read_jobs()
  local has_counter = arg()
  local payloads, counter_keys = { other_args() }, { other_keys() }
  local counters = counter_keys
  if #counter_keys < #payloads then
    local position = 0
    counters = {}
    for i in has_counter:gmatch('()1') do
      position = position + 1
      counters[i] = counter_keys[position]
    end
  end
  return { payloads = payloads, counters = counters, counter_keys = counter_keys }
end

-- Rubbish counts as zero, so that it cannot block or kill a job.
local function stored_count(value)
  return value and #value <= 9 and value:find('^%d+$') and tonumber(value) or 0
end

-- What the record of a dead reapkit worker adds to the rules.
local function read_crash(record, jobs, threshold, crowded)
  local alone = redis.call('HGET', record, 'alone')
  local counted = {}
  for i, count in ipairs(redis.call('HMGET', record, unpack(jobs.counter_keys))) do
    counted[jobs.counter_keys[i]] = tonumber(count)
  end
  return {
    counted = counted,
    -- Any of the jobs that crashed together may be the cause, so each is owed a run alone.
    spares = function(payload)
      return crowded and threshold > 0 and redis.sha1hex(payload) ~= alone
    end,
  }
end

-- Returns each job's verdict, and the new value of each counter that changed.
-- A verdict is the job's count: 0 if it is uncounted, and negative if it is killed.
local function judge(jobs, threshold, crash)
  local stored = jobs.counter_keys[1] and redis.call('MGET', unpack(jobs.counter_keys))
  local verdicts, counts, position = {}, {}, 0
  for i = 1, #jobs.payloads do
    local counter, count = jobs.counters[i], 0
    if counter then
      position = position + 1
      count = crash and crash.counted[counter] -- copies in one crash count once
      if not count then
        count = 1 + (counts[counter] or stored_count(stored[position]) + (jobs.previewed and jobs.previewed[i] or 0))
        counts[counter] = count
        if crash then
          crash.counted[counter] = count
        end
      end
    end
    local killed = count > threshold and not (crash and crash.spares(jobs.payloads[i]))
    verdicts[i] = killed and -count or count
  end
  return verdicts, counts
end
