# frozen_string_literal: true

require_relative "support"

WARM_UP = 2_000
JOBS = Array.new(20_000) { |number| Bench.job(number, "NoopJob") }

# A fetcher that put off its acks would seem faster than it is.
def check_acks(redis)
  held = redis.scan_each(type: "list").sum { |list| redis.llen(list) }
  Bench.check("a backlog of acks", false, held > JOBS.size / 100)
end

def job_us(url, redis, fetch)
  redis.flushall
  redis.lpush("queue:default", JOBS)
  environment = { "REDIS_URL" => url, "FETCH" => fetch, "JOBS" => "#{WARM_UP},#{JOBS.size}" }
  IO.popen(environment, ["sidekiq", "-c", "10", "-r", File.join(__dir__, "sidekiq_app.rb")]) do |sidekiq|
    Float(sidekiq.each_line.find { |line| line.match?(/\A[\d.]+$/) }).tap { check_acks(redis) }
  ensure
    Process.kill(:KILL, sidekiq.pid)
  end
end

version = Gem::Specification.find_by_name("sidekiq").version.segments.first(2).join(".")
baselines = { "sidekiq" => "its own fetch" }
baselines["gitlab"] = "GitLab's fetch" if version.start_with?("6.") # which is all that it runs on

Bench.with_redis do |url, redis|
  baselines.each do |fetch, label|
    Bench.compare("Sidekiq #{version} no-op job, against #{label}", "µs",
                  rounds: 7, baseline: -> { job_us(url, redis, fetch) }, reapkit: -> { job_us(url, redis, "reapkit") })
  end
end
