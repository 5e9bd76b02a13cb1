-- When a sweep of reapkit's workers is next needed. It writes nothing.
--
-- keys   the registry
-- reply  { Redis's time, the time until an owner is overdue or nil }
local now = now_ms()
return { now, next_overdue_in(key(), now) }
