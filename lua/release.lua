-- Puts a job back at the front of its queue, uncounted.
--
-- keys   the receipt's, the private list, the public queue
-- args   the receipt's, the payload
-- reply  1, or 0 if the job had been taken from this owner
local settled, record = open_receipt()
if settled then
  return settled
end
local list, queue, payload = key(), key(), arg()
if not redis.call('LPOS', list, payload, 'RANK', '-1') then
  return 0
end
expect_type(queue, 'list')
permit('LREM', list, '-1', '')
redis.call('RPUSH', queue, payload)
redis.call('LREM', list, '-1', payload)
return record(1)
