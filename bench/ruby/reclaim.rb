# frozen_string_literal: true

require_relative "by_hand"

LIST = "queue:default|web|1|aaaaaaaaaaaa|0"
JOBS = Array.new(3_000) { |number| Bench.job(number) }

def reclaim_us(redis, reclaimer)
  redis.flushall
  redis.lpush(LIST, JOBS)
  seconds = Bench.seconds { JOBS.each { |job| reclaimer.reclaim(LIST, "queue:default", job) } }
  Bench.check("requeued", JOBS.size, redis.llen("queue:default"))
  seconds * 1e6 / JOBS.size
end

Bench.with_redis do |url, redis|
  theirs = ByHand.new(url)
  ours = Reapkit::Reclaimer.new(url)
  Bench.compare("Ruby reclaim", "µs",
                rounds: 15, baseline: -> { reclaim_us(redis, theirs) }, reapkit: -> { reclaim_us(redis, ours) })
end
