-- The verdicts that a batch would get. It writes nothing.
--
-- keys   for a reapkit worker's list, the owner's record; then the jobs'
-- args   threshold, whether it is a reapkit worker's, whether that held several jobs, the number
--        of jobs, for each how often earlier previews counted it, then the jobs'
-- reply  verdicts
local threshold, own, crowded = number(), flag(), flag()
local owner = own and key()
local previewed = {}
for i = 1, number() do
  previewed[i] = number()
end
local jobs = read_jobs()
jobs.previewed = previewed
return (judge(jobs, threshold, own and read_crash(owner, jobs, threshold, crowded)))
