# frozen_string_literal: true

# Sidekiq 6.4 would have the redis gem warn at every beat.
Redis.silence_deprecations = true if defined?(Redis)

def say(line) = $stdout.syswrite("#{line}\n")

# Takes its time.
class SlowJob
  include Sidekiq::Worker

  def perform(seconds)
    say "started #{jid}"
    sleep seconds
    say "finished #{jid}"
  end
end

# Takes its whole process down, as running out of memory would.
class PoisonJob
  include Sidekiq::Worker

  def perform(seconds)
    say "started #{jid}"
    sleep seconds
    Process.kill(:KILL, Process.pid)
  end
end
