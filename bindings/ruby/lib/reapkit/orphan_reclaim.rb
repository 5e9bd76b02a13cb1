# frozen_string_literal: true

module Reapkit
  # Stands in for Wurk::Fetcher::OrphanReclaim: moves one orphaned job, then tells the host's death
  # handlers, `super_fetch!` block, `on_poison` hooks and metrics.
  class OrphanReclaim
    # How often a job is requeued; the next recovery kills it.
    THRESHOLD = Native::Options.defaults[:threshold]
    # How long a job's recovery count is kept, in seconds. It is here to be read: it sets nothing.
    TTL = 72 * 60 * 60

    # `config` is Wurk's or Sidekiq's. `options` are a Reclaimer's, and `url:`.
    def initialize(config, **options)
      url, options = Host.new(config).arguments(options)
      @reclaimer = Reclaimer.new(url, **options)
      @reclaimer.__send__(:listen) # Wurk does the sweeping.
    end

    # True if this call took the payload off the list, and false if it had already left.
    def call(private_list, public_q, payload) = @reclaimer.reclaim(private_list, public_q, payload).moved?

    # Stops taking death notices, and closes the connection.
    def close = @reclaimer.close
  end
end
