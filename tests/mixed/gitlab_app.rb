# frozen_string_literal: true

require "sidekiq"
require "sidekiq-reliable-fetch"
require_relative "../../examples/demo/jobs"

Sidekiq.configure_server do |config|
  config.logger.level = :error
  Sidekiq::ReliableFetch.setup_reliable_fetch!(config)
end
