-- The verdicts that a batch would get, or the wrong type that would stop it. It writes nothing.
--
-- keys   the route's; for a reapkit worker's list, the last-run marks and the owner's record; the jobs'
-- args   the route's, whether it is a reapkit worker's, whether that held several jobs, the number
--        of jobs, for each how often earlier previews counted it, then the jobs'
-- reply  verdicts
local route = read_route()
local own, crowded = flag(), flag()
route.last_runs = own and key()
local owner = own and key()
local previewed = {}
for i = 1, number() do
  previewed[i] = number()
end
local jobs = read_jobs()
jobs.previewed = previewed
local verdicts = judge(jobs, route.threshold, own and read_crash(owner, jobs, route.threshold, crowded))
sort_out(route, jobs, verdicts)
return verdicts
