-- The fence for other systems' lists. An error is raised, never read as a missing heartbeat.
local SIGHTING_KEPT_MS = 72 * 3600 * 1000

-- The ways in which an owner shows that it lives. Each reads its own input.
local signs = {}

-- keys  a hash; args  a field that it has
function signs.field()
  return redis.call('HEXISTS', key(), arg()) == 1
end

-- keys  some, of which one exists; args  how many
function signs.any_key()
  local names = {}
  for i = 1, number() do
    names[i] = key()
  end
  return redis.call('EXISTS', unpack(names)) > 0
end

-- keys  a set of hashes' names; args  a pattern for those names, their prefix, a field that one has
function signs.member()
  local set, pattern, prefix, field, cursor = key(), arg(), arg(), arg(), '0'
  repeat
    local page = redis.call('SSCAN', set, cursor, 'MATCH', pattern, 'COUNT', '1000')
    for _, member in ipairs(page[2]) do
      if redis.call('HEXISTS', prefix .. member, field) == 1 then
        return true
      end
    end
    cursor = page[1]
  until cursor == '0'
  return false
end

-- Returns the state (public, alive, missing or dead), for how long the heartbeat has been seen
-- missing, and a function that forgets that sighting.
--
-- keys  the set of public queues, first sightings, then the sign's
-- args  dry run, grace_ms, the time since the sweeper regained contact or '', the name that the
--       list would have as a public queue or '', the sign, then the sign's
local function judge_foreign(list)
  local queues, sightings = key(), key()
  local dry_run, grace_ms, steady_ms, public_name = flag(), number(), number(), arg()
  local function forget()
    if not dry_run then
      redis.call('HDEL', sightings, list)
    end
  end

  local alive = signs[arg()]()
  if public_name ~= '' and redis.call('SISMEMBER', queues, public_name) == 1 then
    forget()
    return 'public', 0, forget
  elseif alive then
    forget()
    return 'alive', 0, forget
  elseif grace_ms == 0 then
    return 'dead', 0, forget
  end

  -- No heartbeat can be written during an outage, so the grace starts again after one.
  local now, server = now_ms(), server_id()
  local since, seen_on = (redis.call('HGET', sightings, list) or ''):match('^(%d+) (%x+)$')
  if seen_on ~= server then
    since = now
    if not dry_run then
      redis.call('HSET', sightings, list, now .. ' ' .. server)
      redis.call('PEXPIRE', sightings, grace_ms + SIGHTING_KEPT_MS)
    end
  end
  local missing_ms = math.max(0, math.min(now - since, steady_ms or math.huge))
  return missing_ms >= grace_ms and 'dead' or 'missing', missing_ms, forget
end
