# frozen_string_literal: true

require "sidekiq"
require "sidekiq-reliable-fetch"
require_relative "by_hand"

WURK_LIST = "queue:default|web|%d|aaaaaaaaaaaa|0"
GITLAB_LIST = "working:queue:default:web:%d:aaaaaaaaaaaa"
JOBS = Array.new(20_000) { |number| Bench.job(number) }
SHAPES = { "1,000 lists of 20" => 20, "one list of 20,000" => 20_000 }.freeze

def sweep_us(redis, list_name, per_list, jobs = JOBS, &)
  redis.flushall
  jobs.each_slice(per_list).with_index(1) { |slice, pid| redis.lpush(format(list_name, pid), slice) }
  seconds = Bench.seconds(&)
  Bench.check("requeued", jobs.size, redis.llen("queue:default"))
  seconds * 1e6 / jobs.size
end

def with_latency(url, milliseconds)
  IO.popen([ENV.fetch("FAULT_PROXY"), URI(url).port.to_s], "r+") do |proxy|
    port = Integer(proxy.gets)
    proxy.puts "latency #{milliseconds}"
    proxy.gets
    yield "redis://127.0.0.1:#{port}"
  end
end

def compare_with_ruby(redis, url, suffix, baseline_jobs)
  theirs = ByHand.new(url)
  ours = Reapkit::Reclaimer.new(url, grace_ms: 0)
  SHAPES.each do |shape, per_list|
    Bench.compare("Sweep, #{shape}#{suffix}", "µs a job",
                  rounds: 11,
                  baseline: -> { sweep_us(redis, WURK_LIST, per_list, baseline_jobs) { theirs.sweep } },
                  reapkit: -> { sweep_us(redis, WURK_LIST, per_list) { ours.sweep } })
  end
end

def compare_with_gitlab(redis, url)
  Sidekiq.redis = { url: url }
  Sidekiq.logger.level = :warn # it would log every job
  theirs = Sidekiq::ReliableFetch.new(queues: ["default"])
  ours = Reapkit::Reclaimer.new(url, layouts: ["gitlab"], grace_ms: 0)
  Bench.compare("Sweep, GitLab's 1,000 lists of 20", "µs a job",
                rounds: 11,
                baseline: -> { sweep_us(redis, GITLAB_LIST, 20) { theirs.send(:clean_working_queues!) } },
                reapkit: -> { sweep_us(redis, GITLAB_LIST, 20) { ours.sweep } })
end

Bench.with_redis do |url, redis|
  compare_with_ruby(redis, url, "", JOBS)
  # At two slow round trips a job, the baseline's cost shows as well in a tenth of the jobs.
  with_latency(url, 1) { |slow_url| compare_with_ruby(redis, slow_url, ", 1 ms away", JOBS.first(2_000)) }
  compare_with_gitlab(redis, url)
end
