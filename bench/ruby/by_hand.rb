# frozen_string_literal: true

require_relative "support"

# Recovery as it is done from Ruby: a JSON parse and one script for each job.
class ByHand
  SCRIPT = <<~LUA
    if redis.call('LREM', KEYS[1], -1, ARGV[1]) == 0 then return 0 end
    local count = redis.call('INCR', KEYS[3])
    redis.call('EXPIRE', KEYS[3], 259200)
    if count > 3 then
      redis.call('ZADD', KEYS[4], redis.call('TIME')[1], ARGV[1])
    else
      redis.call('RPUSH', KEYS[2], ARGV[1])
    end
    return count
  LUA

  def initialize(url)
    @redis = Redis.new(url: url)
    @script = @redis.script(:load, SCRIPT)
  end

  def reclaim(list, queue, payload)
    counter = "super_fetch:recovered:#{JSON.parse(payload)["jid"]}"
    @redis.evalsha(@script, [list, queue, counter, "dead"], [payload])
  end

  def sweep
    @redis.scan_each(match: "queue:*|*", count: 1000) do |list|
      queue, *identity, _index = list.split("|")
      next if @redis.hexists(identity.join(":"), "info")

      while (payload = @redis.lindex(list, -1))
        reclaim(list, queue, payload)
      end
    end
  end
end
