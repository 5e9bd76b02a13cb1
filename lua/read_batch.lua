-- Reads a batch. It writes nothing.
--
-- keys   a private list
-- args   the offset from its left end, then the batch's
-- reply  payloads
local list, offset = key(), number()
expect_type(list, 'list')
return read_batch(list, offset, redis.call('LLEN', list))
