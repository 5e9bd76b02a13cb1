# frozen_string_literal: true

module Reapkit
  # A claimed job. End it with `ack`, `fail` or `release`; each is false if the job had been ended
  # already, or taken from a worker that was declared dead. One that is collected without that is
  # recovered after `confirm_ms`, counted.
  class Job
    FREE = Native.method(:job_free)
    private_constant :FREE
    private_class_method :new

    # The job as it was enqueued: UTF-8 if it is that, and else binary.
    attr_reader :payload
    # The bare name of its queue.
    attr_reader :queue

    def initialize(pointer, handlers)
      @handle = FFI::AutoPointer.new(pointer, FREE)
      @handlers = handlers
      job = Native::Job.new(pointer)
      @payload = Native.string(job[:payload], job[:payload_len])
      @queue = job[:queue].read
    end

    # The job is done: removes it, and clears its count.
    def ack = end_with { |out, call| Native.job_ack(@handle, out, call) }

    # A counted recovery, made at once: back to its queue, or past `threshold` to the dead set.
    def fail = end_with { |out, call| Native.job_fail(@handle, out, call) }

    # Puts the job back at the front of its queue, uncounted.
    def release = end_with { |out, call| Native.job_release(@handle, out, call) }

    def inspect = "#<#{self.class} queue=#{queue.inspect} bytes=#{payload.bytesize}>"

    private

    def end_with
      Call.with do |call|
        call.await(yield(call.out, call.handle), @handlers)
        call.out.read_uint8 == 1
      end
    end

    def release_without_waiting = Native.job_begin_release(@handle, nil, Call::NO_WAIT)
  end
end
