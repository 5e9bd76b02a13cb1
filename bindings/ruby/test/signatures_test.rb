# frozen_string_literal: true

require "test_helper"

class SignaturesTest < ReapkitTest
  SIG = File.expand_path("../sig", __dir__)

  def test_every_public_constant_and_method_has_a_signature
    signatures = File.read("#{SIG}/reapkit.rbs")
    (Reapkit.constants - [:VERSION]).each do |name|
      declared = signatures[/^  (?:class|module) #{name}\b.*?^  end/m]
      type = Reapkit.const_get(name)
      methods = type < Struct ? type.members : type.public_instance_methods(false) - %i[inspect kind]

      assert declared, name
      methods.each { assert_match(/(def|attr_reader) #{Regexp.escape(_1)}:/, declared) }
    end
  end

  def test_real_calls_keep_to_the_signatures
    redis.lpush("queue:default", job("a"))
    redis.lpush("queue:default|web|1|0123456789ab|0", job("b"))
    env = { "RBS_TEST_TARGET" => "Reapkit::*", "RBS_TEST_OPT" => "-I #{SIG}", "RBS_TEST_LOGLEVEL" => "error" }

    assert_equal "RBS::Test::Tester::TypeError\n", run_command(env, RbConfig.ruby, "-I", LIB, "-e", <<~RUBY, server.url)
      require "rbs/test/setup"
      require "reapkit"
      Reapkit.logger = Logger.new(nil)
      idle = Reapkit::IdleReaper.new(tick_ms: 1_000) { nil }
      idle.touch("k", 1, Reapkit.idle_ms(nil, 1))
      idle.with_connection(:other, -> { 2 }, 1) { idle.discard(:other, 2) }
      [idle.size, idle.sweep, idle.close]
      reclaimer = Reapkit::Reclaimer.new(ARGV[0], on_death: ->(_) {})
      [reclaimer.status, reclaimer.sweep(dry_run: true), reclaimer.reclaim("a", "b", "c"), reclaimer.start.counters]
      worker = Reapkit::Worker.new(ARGV[0], { "default" => 1 })
      job = worker.claim(wait_ms: 10_000)
      [job.payload, job.queue, job.ack, job.fail, job.release, worker.counters, worker.close]
      begin; reclaimer.reclaim("a", "b", :symbol); rescue Exception => e; puts e.class; end
    RUBY
  end
end
