# frozen_string_literal: true

module Reapkit
  # The objects that Sidekiq calls.
  module Sidekiq
    # A job as Sidekiq's processor wants it. Nothing here waits for Redis: the worker keeps each
    # ending until it is settled, and its close waits for them.
    class UnitOfWork < Job
      alias job payload
      alias queue_name queue

      def acknowledge = Native.job_begin_ack(@handle, nil, Call::NO_WAIT)

      def requeue = release_without_waiting
    end

    # A worker whose jobs are units of work.
    class UnitWorker < Worker
      public :close_or_warn

      private

      def job_class = UnitOfWork
    end

    # Sidekiq's fetcher interface, for one capsule.
    class Fetcher
      IDLE_SECONDS = 2

      def initialize(url, queues, options, concurrency)
        @make_worker = -> { UnitWorker.new(url, queues, **options) unless queues.empty? }
        @concurrency = concurrency
        @units = {}.compare_by_identity
        @lock = Mutex.new
        @worker = nil
      end

      def worker = @lock.synchronize { @worker ||= @make_worker.call }

      def retrieve_work
        claimer = @worker || worker or return idle
        thread = Thread.current
        @units[thread] = nil
        fail_abandoned if @units.size > @concurrency
        @units[thread] = claimer.claim
      end

      # Only these: other capsules may still be running. Sidekiq 6 passes its options too.
      def bulk_requeue(units, _options = nil)
        units.each(&:requeue)
        Log.write(:info, "putting #{units.size} unfinished jobs back on their queues") unless units.empty?
      end

      def close = @lock.synchronize { @worker.tap { @worker = nil } }&.close_or_warn

      def inspect = "#<#{self.class}>"

      private

      def idle
        sleep(IDLE_SECONDS)
        nil
      end

      # After an internal error, such as a retry that could not be stored, Sidekiq replaces the
      # thread and never ends its job. The garbage collector might not find that job for hours.
      def fail_abandoned
        @units.keys.reject(&:alive?).each { @units.delete(_1)&.fail }
      end
    end

    private_constant :UnitOfWork, :UnitWorker, :Fetcher
  end
end
