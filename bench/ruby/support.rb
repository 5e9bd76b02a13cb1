# frozen_string_literal: true

require "json"
require "redis"
require "reapkit"
require "socket"
require "tmpdir"

$stdout.sync = true

# What the Ruby benchmarks share: servers, timing, and the row that bench/report.py reads.
module Bench
  module_function

  def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)

  def seconds
    GC.start
    began = now
    yield
    now - began
  end

  def median(values) = values.sort[values.size / 2]

  # Runs both sides in each round, taking turns to go first. Each gives its cost: less is better.
  def compare(name, unit, rounds:, baseline:, reapkit:)
    pairs = Array.new(rounds) do |round|
      round.even? ? [baseline.call, reapkit.call] : [reapkit.call, baseline.call].reverse
    end
    ratios = pairs.map { |theirs, ours| theirs / ours }
    figures = [median(ratios), *ratios.minmax].map { |ratio| ratio.round(2) }
    puts [name, *pairs.transpose.map { |costs| median(costs).round(2) }, unit, *figures].join("\t")
  end

  def with_redis
    Dir.mktmpdir do |dir|
      port = TCPServer.open("127.0.0.1", 0) { |server| server.addr[1] }
      pid = spawn(ENV.fetch("REAPKIT_TEST_SERVER", "redis-server"), "--port", port.to_s, "--bind", "127.0.0.1",
                  "--save", "", "--dir", dir, out: File::NULL)
      yield "redis://127.0.0.1:#{port}", connect(port)
    ensure
      stop(pid) if pid
    end
  end

  def connect(port)
    deadline = now + 10
    begin
      Redis.new(host: "127.0.0.1", port: port).tap(&:ping)
    rescue Redis::CannotConnectError
      sleep 0.01
      now < deadline ? retry : raise
    end
  end

  def stop(pid, signal = :KILL)
    Process.kill(signal, pid)
    Process.wait(pid)
  end

  # A job as Sidekiq's client writes it, about 200 bytes.
  def job(number, job_class = "Billing::SendInvoiceJob")
    JSON.generate(retry: true, queue: "default", args: [number, "customer-#{number}@example.com"], class: job_class,
                  jid: format("%024x", number), created_at: 1_700_000_000.123456, enqueued_at: 1_700_000_000.123789)
  end

  def check(what, expected, found)
    abort "#{what}: expected #{expected}, found #{found}" unless expected == found
  end
end
