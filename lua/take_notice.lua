-- Takes one death notice for a group: one whose taker has gone quiet, else the oldest new one.
--
-- keys   the receipt's, the notices
-- args   the receipt's, the group, the consumer, the time after which a taken notice is free again
-- reply  { id, fields }, or nil if none waits
local settled, record = open_receipt()
local notices, group, consumer, lapse_ms = key(), arg(), arg(), arg()
if type(settled) == 'string' then
  return redis.call('XRANGE', notices, settled, settled)[1] or false
elseif settled then
  return settled
elseif redis.call('EXISTS', notices) == 0 then
  return false
end

local lapsed = redis.pcall('XPENDING', notices, group, 'IDLE', lapse_ms, '-', '+', '100')
if lapsed.err then
  if not lapsed.err:find('^NOGROUP') then
    return { err = lapsed.err .. ' (XPENDING on ' .. notices .. ')' }
  end
  redis.call('XGROUP', 'CREATE', notices, group, '0')
end

local function take()
  for _, pending in ipairs(lapsed) do
    -- Claiming a notice that has been trimmed gives nothing, and forgets it.
    local notice = redis.call('XCLAIM', notices, group, consumer, lapse_ms, pending[1])[1]
    if notice then
      return notice
    end
  end
  local fresh = redis.call('XREADGROUP', 'GROUP', group, consumer, 'COUNT', '1', 'STREAMS', notices, '>')
  return fresh and fresh[1][2][1]
end

local notice = take()
if notice then
  record(notice[1])
end
return notice or false
