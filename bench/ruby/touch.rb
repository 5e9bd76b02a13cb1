# frozen_string_literal: true

require_relative "support"

# The plain Ruby way to record a use.
class MutexReaper
  def initialize
    @lock = Mutex.new
    @rows = {}
  end

  def touch(key, connection, idle_ms)
    @lock.synchronize { @rows[key] = [connection, Process.clock_gettime(Process::CLOCK_MONOTONIC), idle_ms] }
  end
end

TOUCHES = 300_000
KEY = "amqp://broker.internal:5672/orders"

def touch_ns(reaper)
  connection = Object.new
  seconds = Bench.seconds do
    done = 0
    reaper.touch(KEY, connection, 600_000) while (done += 1) <= TOUCHES
  end
  seconds * 1e9 / TOUCHES
end

theirs = MutexReaper.new
ours = Reapkit::IdleReaper.new { nil }
Bench.compare("Ruby touch", "ns", rounds: 21, baseline: -> { touch_ns(theirs) }, reapkit: -> { touch_ns(ours) })
