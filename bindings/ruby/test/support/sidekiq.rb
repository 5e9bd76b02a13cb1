# frozen_string_literal: true

# Starts real Sidekiq processes, of the version that the test class names as VERSION.
module SidekiqProcesses
  APP = File.expand_path("sidekiq_app.rb", __dir__)
  GEM_PATHS = { "6.4" => nil, "7.3" => "#{ReapkitTest::ROOT}/.tools/sidekiq7/gems:" }.freeze

  def version = self.class::VERSION

  def sidekiq_env = { "GEM_PATH" => GEM_PATHS.fetch(version), "REDIS_URL" => server.url, "REDIS_PROVIDER" => nil }

  def load_sidekiq = "gem 'sidekiq', '~> #{version}.0'; require 'sidekiq'"

  # Returns a thread that ends with the process.
  def sidekiq(*arguments, setup: "")
    env = sidekiq_env.merge("SETUP" => setup, "LEDGER" => ledger_path)
    script = "#{load_sidekiq}; require 'sidekiq/cli'; Sidekiq::CLI.instance.tap(&:parse).run"
    pid = spawn(env, RbConfig.ruby, "-I", ReapkitTest::LIB, "-e", script, "--", "-r", APP, *arguments,
                %i[out err] => ["#{ledger_path}.log", "a"])
    Process.detach(pid).tap { |process| afterwards { kill(process) } }
  end

  def kill(process)
    Process.kill(:KILL, process.pid) if process.alive?
    process.join
  rescue Errno::ESRCH
    process.join
  end

  def stop(process)
    Process.kill(:TERM, process.pid)
    assert process.join(30)&.value&.success?, sidekiq_log
  end

  def enqueue(name, action = nil, queue: "default", to: redis, prefix: "")
    job("jid-#{name}", class: "Work", args: [name, action], queue: queue, retry: true).tap do |payload|
      to.lpush("#{prefix}queue:#{queue}", payload)
    end
  end

  def ledger(word) = File.readlines(ledger_path, chomp: true).filter_map { _1[/\A#{word}\b ?(.*)/, 1] }

  def await(word, count) = eventually(-> { "#{count} of #{word}\n#{sidekiq_log}" }) { ledger(word).size >= count }

  def let_jobs_finish = FileUtils.touch("#{ledger_path}.go")

  def sidekiq_log = File.read("#{ledger_path}.log")

  def ledger_path = @ledger_path ||= File.join(server.folder, "ledger").tap { FileUtils.touch(_1) }
end
