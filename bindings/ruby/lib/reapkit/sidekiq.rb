# frozen_string_literal: true

require "sidekiq"
require_relative "../reapkit"
require_relative "sidekiq/adapter"
require_relative "sidekiq/fetcher"

module Reapkit
  # Makes Sidekiq fetch through a Reapkit::Worker, so that its jobs survive a kill -9.
  #
  #   Sidekiq.configure_server { |config| Reapkit::Sidekiq.install(config) }
  module Sidekiq
    # `options` are a Worker's, and `url:`. Sidekiq's own settings are read when it starts, so
    # they may be made before this call or after it.
    def self.install(config, **options)
      Adapter.new(config, options).install
      nil
    end
  end
end
