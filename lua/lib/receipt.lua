-- Makes a call take effect at most once, however often and in whatever order its requests arrive.
-- A caller numbers the requests of one receipt upwards and has one call open on it at a time.
--
-- keys  receipt
-- args  the number of this call's first request, the number of this request
local RECEIPT_TTL_MS = '900000'

-- Returns the reply if there is nothing left to do. Else nil, and a function that records a reply.
local function open_receipt()
  local receipt, first, request = key(), number(), number()
  local function record(reply)
    redis.call('SET', receipt, cmsgpack.pack(request, reply or false), 'PX', RECEIPT_TTL_MS)
    return reply
  end

  local stored = redis.call('GET', receipt)
  if stored then
    local latest, reply = cmsgpack.unpack(stored)
    if latest > request then
      return { err = 'ERR a later request has voided this one' }
    elseif latest >= first and reply then
      return reply
    end
  end
  permit('SET', receipt, '')
  if request > first then
    record(nil) -- voids this call's earlier requests, even if this one changes nothing
  end
  return nil, record
end
