# frozen_string_literal: true

require "test_helper"
require "support/certificates"

# Native code must be a good guest: forks, threads, interrupts and exit.
class HostProcessTest < ReapkitTest
  parallelize_me!

  def test_500_forks_beside_busy_threads_neither_hang_nor_abort
    assert_equal "500\n", ruby(<<~RUBY, server.url)
      Reapkit.logger = Logger.new(nil)
      handles = [Reapkit::IdleReaper.new(tick_ms: 1) {}, Reapkit::Reclaimer.new(ARGV[0]).start]
      Thread.new { loop { handles[0].touch(rand(50).to_s, Object.new, 1); sleep 0.0001 } }
      Thread.new { loop { handles.each(&:sweep); sleep 0.001 } }
      forked = lambda do |n|
        fork do
          idle, reclaimer = handles
          if (n % 10).zero? then idle = reclaimer = nil; handles.clear; GC.start
          else
            exit! 2 unless idle.size.zero?
            idle.with_connection("k", -> { 1 }, 1) { reclaimer.sweep }
          end
          exit! 0 unless (n % 25).zero? # An ordinary exit waits for a slice, and runs the finalizers.
        end
      end
      p(500.times.each_slice(10).sum { |batch| batch.map(&forked).count { Process.wait2(_1).last.success? } })
    RUBY
  end

  def test_a_child_cannot_end_its_parents_job_and_works_on_its_own
    redis.lpush("queue:default", [job("parent"), job("child")])

    assert_equal "forked\nchild\ntrue\n", ruby(<<~RUBY, server.url)
      deaths = Queue.new
      worker = Reapkit::Worker.new(ARGV[0], ["default"], threshold: 0, on_death: deaths.method(:push))
      Reapkit.logger = Logger.new(nil)
      job = worker.claim
      Process.wait(fork do
        begin; job.ack; rescue Reapkit::ForkedError => e; puts e.kind; end
        worker.claim.fail
        puts deaths.pop.jid
        abort "no thread for events" unless Thread.list.size == 2
        worker.close
      end)
      p job.ack
    RUBY
  end

  def test_32_threads_make_the_first_call_while_one_closes
    assert_equal "[Reapkit::ClosedError]\n", ruby(<<~RUBY, server.url)
      Reapkit.logger = Logger.new(nil)
      errors = Array.new(5) do
        idle, reclaimer, worker = objects =
          [Reapkit::IdleReaper.new {}, Reapkit::Reclaimer.new(ARGV[0]), Reapkit::Worker.new(ARGV[0], ["default"])]
        calls = [-> { idle.with_connection("k", -> { 1 }, 1) {} }, -> { reclaimer.reclaim("held", "queue:a", "x") },
                 -> { worker.claim(wait_ms: 1) }]
        gate = Queue.new
        threads = Array.new(32) { |n| Thread.new { gate.pop; loop(&calls[n % 3]) rescue $!.class } }
        gate.close
        sleep 0.05
        GC.start
        objects.each(&:close)
        threads.map(&:value)
      end
      p errors.flatten.uniq
    RUBY
  end

  # The calls have an hour, so only the interrupt can end them.
  def test_a_call_to_a_silent_server_can_be_interrupted_and_the_handle_still_works
    assert_equal "timeout\ninterrupt\nkilled\n0\n", ruby(<<~RUBY, server.url, server.pid.to_s)
      require "timeout"
      reclaimer = Reapkit::Reclaimer.new(ARGV[0], timeout_ms: 3_600_000)
      trap(:INT, "DEFAULT")
      Process.kill(:STOP, ARGV[1].to_i)
      begin; Timeout.timeout(0.1) { reclaimer.sweep }; rescue Timeout::Error; puts "timeout"; end
      begin
        Thread.new { sleep 0.1; Process.kill(:INT, Process.pid) }
        reclaimer.status
      rescue Interrupt
        puts "interrupt"
      end
      Thread.new { reclaimer.reclaim("held", "queue:a", "x") }.tap { sleep 0.1 }.kill.join
      puts "killed"
      Process.kill(:CONT, ARGV[1].to_i)
      p reclaimer.sweep.requeued
    RUBY
  end

  def test_a_wait_is_cut_into_slices_well_within_200_ms
    assert_operator Reapkit.const_get(:Call)::SLICE_MS, :<=, 100
  end

  def test_a_claim_that_is_killed_gives_its_job_back_uncounted
    worker = closing(Reapkit::Worker.new(server.url, ["default"]))
    redis.lpush("queue:default", job("a"))
    50.times do |round|
      claimed = nil
      thread = Thread.new { claimed = worker.claim }
      round.times { Thread.pass }
      thread.kill.join
      claimed&.release
      eventually("the job's return in round #{round}", seconds: 10) { redis.llen("queue:default") == 1 }
    end

    assert_empty redis.keys("super_fetch:*")
  end

  def test_an_exit_without_close_is_clean_while_threads_are_inside_calls
    assert_equal "", ruby(<<~RUBY, silent_url)
      Reapkit.logger = Logger.new(nil)
      Thread.handle_interrupt(Object => :never) do
        $reclaimer = Reapkit::Reclaimer.new(ARGV[0], timeout_ms: 3_600_000).start
        $worker = Reapkit::Worker.new(ARGV[0], ["default"], timeout_ms: 3_600_000)
        $idle = Reapkit::IdleReaper.new(tick_ms: 1) { sleep }
        $idle.touch("k", 1, 1)
      end
      Thread.new { $reclaimer.sweep }
      Thread.new { $worker.claim(wait_ms: 3_600_000) }
      sleep 0.2
    RUBY
  end

  def test_a_dropped_worker_stops_beating_and_its_job_comes_back
    redis.lpush("queue:default", job("a"))

    assert_equal "1\n", ruby(<<~RUBY, server.url)
      Reapkit.logger = Logger.new(nil)
      Thread.new { worker = Reapkit::Worker.new(ARGV[0], ["default"], crash_ms: 100, on_death: ->(_) { worker }); worker.claim; nil }.join
      reclaimer = Reapkit::Reclaimer.new(ARGV[0])
      (GC.start; sleep 0.05) while reclaimer.sweep.requeued.zero?
      p reclaimer.counters[:requeued]
    RUBY
  end

  def test_a_c_call_that_holds_the_gvl_for_five_leases_loses_no_job
    redis.lpush("queue:default", job("a"))
    reclaimer = closing(Reapkit::Reclaimer.new(server.url)).start

    assert_equal "true\n", ruby(<<~RUBY, server.url)
      module C
        extend FFI::Library
        ffi_lib FFI::Library::LIBC
        attach_function :sleep, [:uint], :uint
      end
      job = Reapkit::Worker.new(ARGV[0], ["default"], lease_ms: 1_000).claim
      left = 5
      left = C.sleep(left) while left.positive?
      p job.ack
    RUBY
    assert_equal 0, reclaimer.counters[:requeued]
  end

  def test_tls_can_be_the_first_action
    certificates = Certificates.new(server.folder)
    url = start_server("tls-auth-clients no", tls: certificates).url.sub("redis", "rediss")

    assert_equal "0\ndenied\n", ruby(<<~RUBY, url, certificates.path("ca.crt"))
      p Reapkit::Reclaimer.new(ARGV[0], tls_ca: ARGV[1]).sweep.requeued
      begin; Reapkit::Reclaimer.new(ARGV[0]).sweep; rescue Reapkit::DeniedError => e; puts e.kind; end
    RUBY
  end
end
