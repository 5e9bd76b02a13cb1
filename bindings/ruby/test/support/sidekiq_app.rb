# frozen_string_literal: true

# The application of a Sidekiq process under test. SETUP is Ruby that configures it.

require "reapkit/sidekiq"

def record(line) = File.write(ENV.fetch("LEDGER"), "#{line}\n", mode: "a")

# Records its start and its end. What it does between them is up to its arguments.
class Work
  include Sidekiq::Worker

  def perform(name, action = nil)
    record "start #{name}"
    case action
    when "wait" then sleep 0.01 until File.exist?("#{ENV.fetch("LEDGER")}.go")
    when "poison" then Process.kill(:KILL, Process.pid) unless File.exist?("#{ENV.fetch("LEDGER")}.go")
    when "raise" then raise "the job's own error"
    end
    record "finish #{name}"
  end
end

Sidekiq.configure_server do |config|
  config.death_handlers << ->(job, error) { record "death #{job["args"].first} #{error.class} #{error.message}" }
  config.on(:quiet) { record "quiet" }
  config.on(:startup) { record "version #{Sidekiq::VERSION}" }
  options = { crash_ms: 500 }
  after_install = nil
  eval(ENV.fetch("SETUP"), binding, __FILE__, __LINE__) # rubocop:disable Security/Eval
  Reapkit::Sidekiq.install(config, **options)
  after_install&.call
end
