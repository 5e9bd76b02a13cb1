# frozen_string_literal: true

require_relative "host/hooks"
require_relative "host/redis_settings"
require_relative "host/redis_url"
require_relative "host/tls"

module Reapkit
  # Sidekiq's or Wurk's configuration, whose shape differs from version to version.
  class Host
    # One group for the adapter and OrphanReclaim, since both run the same handlers.
    GROUP = "sidekiq"

    def initialize(config)
      unless config.respond_to?(:death_handlers)
        raise ArgumentError, "config must be Sidekiq's or Wurk's configuration, not #{config.class}"
      end

      @config = config
    end

    # Sidekiq 6.4 keeps its settings in a hash; later versions answer `[]` themselves.
    def settings
      return @config if @config.respond_to?(:[])

      @config.respond_to?(:options) ? @config.options : {}
    end

    # The URL and the options for a Reclaimer or a Worker. What is `given` goes before the host's.
    def arguments(given)
      Log.hosts = @config.logger if @config.respond_to?(:logger)
      hooks = Hooks.new(@config, **given.slice(:on_recovered, :on_death))
      options = { group: GROUP, **dead_set_limits, **redis_options(given), **given.except(:url) }
      options.update(on_recovered: hooks.method(:recovered), on_death: hooks.method(:died))
      [given[:url] || options[:url], options.except(:url)]
    end

    def inspect = "#<#{self.class}>"

    private

    def dead_set_limits
      jobs, seconds = %i[dead_max_jobs dead_timeout_in_seconds].map do |name|
        @config.respond_to?(name) ? @config.public_send(name) : settings[name]
      end
      { dead_max_jobs: jobs.to_i, dead_timeout_ms: (seconds.to_f * 1000).round }.select { |_, limit| limit.positive? }
    end

    def redis_options(given)
      options = given.key?(:prefix) ? {} : RedisSettings.prefix(@config)
      return options if given[:url]

      redis = RedisSettings.read(@config)
      options.update(RedisUrl.options(redis))
      redis[:ssl] ? options.update(Tls.options(redis[:ssl_params] || {}, given)) : options
    end
  end
  private_constant :Host
end
