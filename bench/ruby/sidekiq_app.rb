# frozen_string_literal: true

# Loaded by a real Sidekiq process. It prints the microseconds that each job took, after a warm-up.
require "sidekiq"

Redis.silence_deprecations = true if defined?(Redis)

# Does nothing but count.
class NoopJob
  include Sidekiq::Worker

  WARM_UP, TOTAL = ENV.fetch("JOBS").split(",").map { |count| Integer(count) }
  LOCK = Mutex.new

  class << self
    def count
      @done = (@done || 0) + 1
      @began = now if @done == WARM_UP
      $stdout.syswrite("#{(now - @began) * 1e6 / (TOTAL - WARM_UP)}\n") if @done == TOTAL
    end

    def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)
  end

  def perform(*) = LOCK.synchronize { self.class.count }
end

Sidekiq.configure_server do |config|
  config.logger.level = :error
  case ENV.fetch("FETCH")
  when "reapkit"
    require "reapkit/sidekiq"
    Reapkit::Sidekiq.install(config)
  when "gitlab"
    require "sidekiq-reliable-fetch"
    Sidekiq::ReliableFetch.setup_reliable_fetch!(config)
  end
end
