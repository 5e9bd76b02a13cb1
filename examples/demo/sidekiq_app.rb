# frozen_string_literal: true

require "json"
require "reapkit/sidekiq"
require_relative "jobs"

Sidekiq.configure_server do |config|
  config.logger.level = :error
  config.death_handlers << ->(job, error) { say "dead #{job["jid"]} #{error.message}" }
  config.on(:startup) { say "ready" }
  Reapkit::Sidekiq.install(config, **JSON.parse(ENV.fetch("OPTIONS"), symbolize_names: true))
end
