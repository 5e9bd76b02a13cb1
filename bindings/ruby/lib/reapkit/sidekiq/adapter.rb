# frozen_string_literal: true

module Reapkit
  module Sidekiq
    # Gives each capsule a fetcher when Sidekiq starts, and closes them all when it has stopped.
    class Adapter
      SETTING = :reapkit

      # No event follows the draining in every version, and from 8.1.3 neither does `bulk_requeue`.
      module CloseAfterStop
        def stop
          super
        ensure
          (@config || @options)[SETTING]&.close
        end
      end

      # Sidekiq 7 and later build a fetcher from a class, and may do so on several threads at once.
      class FetchClass
        def self.new(capsule) = capsule.config[SETTING].fetcher(capsule)
      end

      def initialize(config, options)
        @config = config
        @host = Host.new(config)
        @options = options
        @fetchers = {}.compare_by_identity
        @lock = Mutex.new
      end

      def install
        require "sidekiq/launcher"
        ::Sidekiq::Launcher.prepend(CloseAfterStop)
        @host.settings[SETTING] = self
        @host.settings[:fetch_class] = FetchClass if capsules?
        # Queued behind the application's own startup hooks, which may still change the queues.
        @config.on(:startup) { @config.on(:startup) { @host.settings[SETTING].start } }
      end

      # Bad settings raise here, which stops Sidekiq before it takes a job.
      def start
        return @config.capsules.each_value { fetcher(_1).worker } if capsules?

        @host.settings[:fetch] = fetcher(nil).tap(&:worker)
      end

      def fetcher(capsule)
        @lock.synchronize { @fetchers[capsule] ||= build_fetcher(capsule) }
      end

      # Together, so that a Redis that is away costs one deadline and not one for each capsule.
      def close
        @lock.synchronize { @fetchers.values }.map { |fetcher| Thread.new { fetcher.close } }.each(&:join)
      end

      # Sidekiq logs its settings, and ours may hold a password.
      def inspect = "#<#{self.class}>"

      def to_json(*) = inspect.to_json

      private

      def capsules? = @config.respond_to?(:capsules)

      def build_fetcher(capsule)
        settings = @host.settings
        names = (capsule ? capsule.queues : settings[:queues]).map(&:to_s)
        strict = capsule ? capsule.mode == :strict : settings[:strict]
        url, options = (@arguments ||= @host.arguments(@options))
        Fetcher.new(url, strict ? names : names.tally, options, capsule ? capsule.concurrency : settings[:concurrency])
      end
    end
    private_constant :Adapter
  end
end
