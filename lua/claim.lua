-- Moves the first job of the first queue that has one into a registered owner's private list.
--
-- A job that is marked for its last run is set aside instead. One owner at a time gets the turn to
-- run those: it is told to finish its other jobs, and comes back to claim one alone.
--
-- keys   the owner's record, paused, the last-run marks, the last-run turn; then for the queues in
--        order: each one's public list, each one's private list, each one's jobs set aside
-- args   the owner, whether it claims alone, how long a turn lasts, the queues' names
-- reply  { 'job' or 'alone', the queue's position, the payload }, { 'empty', the positions not paused },
--        { 'turn' }, { 'again' } or { 'dead' }
local MOST_SET_ASIDE = 100
local record, paused_key, last_runs, turn = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local id, alone, turn_ms = ARGV[1], ARGV[2] == '1', ARGV[3]
local queues = #ARGV - 3
local PUBLIC, PRIVATE, ASIDE = 4, 4 + queues, 4 + 2 * queues

local registered, dead_at, ran_alone = unpack(redis.call('HMGET', record, 'lease_ms', 'dead_at', 'alone'))
if not registered or dead_at then
  return { 'dead' }
end
local open = {}
for i, paused in ipairs(redis.call('SMISMEMBER', paused_key, unpack(ARGV, 4))) do
  if paused == 0 then
    open[#open + 1] = i
  end
end

-- The digest of the job at a list's front if that is marked, false if it is not, nil if there is none.
local function marked_front(list)
  local payload = redis.pcall('LINDEX', list, '-1')
  if type(payload) ~= 'string' then
    return nil
  end
  local digest = redis.sha1hex(payload)
  return redis.call('SISMEMBER', last_runs, digest) == 1 and digest
end

-- A last run that is still in the list, as after a lost reply, is no longer alone.
local function ordinary_job(i, payload)
  if ran_alone and ran_alone ~= '' then
    redis.call('HSET', record, 'alone', '')
  end
  return { 'job', i, payload }
end

local function claim_last_run()
  local holder, moves = redis.call('GET', turn), 0
  for _, i in ipairs(open) do
    local aside = KEYS[ASIDE + i]
    while marked_front(KEYS[PUBLIC + i]) do
      redis.call('LMOVE', KEYS[PUBLIC + i], aside, 'RIGHT', 'LEFT')
      moves = moves + 1
      if moves == MOST_SET_ASIDE then
        return { 'again' }
      end
    end

    local digest = marked_front(aside)
    if digest == false then -- a twin has finished since, which cleared the mark
      return ordinary_job(i, redis.call('LMOVE', aside, KEYS[PRIVATE + i], 'RIGHT', 'LEFT'))
    elseif digest and (not holder or holder == id) then
      redis.call('SET', turn, id, 'PX', turn_ms)
      if not alone then
        return { 'turn' }
      end
      redis.call('HSET', record, 'alone', digest)
      if redis.call('LLEN', aside) == 1 then
        redis.call('DEL', turn)
      end
      return { 'alone', i, redis.call('LMOVE', aside, KEYS[PRIVATE + i], 'RIGHT', 'LEFT') }
    end
  end
  if holder == id then
    redis.call('DEL', turn)
  end
end

if redis.call('EXISTS', last_runs, turn, unpack(KEYS, ASIDE + 1)) > 0 then
  local reply = claim_last_run()
  if reply then
    return reply
  end
end

-- A queue of the wrong type must not hold up the others.
local failure
for _, i in ipairs(open) do
  local payload = redis.pcall('LMOVE', KEYS[PUBLIC + i], KEYS[PRIVATE + i], 'RIGHT', 'LEFT')
  if type(payload) == 'string' then
    return ordinary_job(i, payload)
  elseif payload then
    failure = { err = payload.err .. ' (LMOVE from ' .. KEYS[PUBLIC + i] .. ')' }
  end
end
return failure or { 'empty', open }
